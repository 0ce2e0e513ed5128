# Starting values and bounds for a kernel's parameters. All come from the data, so that a fit
# follows its units.

# A length scale so long that its column has no effect.
ignored_lengthscale <- 1e200

# For each column: a `spread` that outliers do not inflate, a small `gap` between distinct values,
# and the `range`. All are 0 for a constant column.
column_scales <- function(inputs, is_level) {
  scales <- vapply(
    seq_len(ncol(inputs)),
    function(j) {
      x <- inputs[, j]
      if (is_level[j]) {
        spread <- sqrt((1 - sum((tabulate(x) / length(x))^2)) / 2)
        return(c(spread, 1, 1) * (spread > 0))
      }
      x <- sort.int(x, method = "quick")
      count <- length(x)
      range <- x[count] - x[1]
      if (range <= 1e-15 * abs(x[1])) {
        return(c(0, 0, 0))
      }
      gaps <- x[-1] - x[-count]
      gaps <- gaps[gaps > 0]
      quarter <- ceiling(length(gaps) / 4)
      middle <- x[count + 1 - ceiling(count / 10)] - x[ceiling(count / 10)]
      spread <- range * sqrt(mean(((x - mean(x)) / range)^2))
      c(
        if (middle > 0) min(spread, middle) else spread,
        sort.int(gaps, partial = quarter)[quarter],
        range
      )
    },
    numeric(3)
  )
  list(spread = scales[1, ], gap = scales[2, ], range = scales[3, ])
}

# The typical size, bounds and kind of each parameter other than the sds.
parameter_scales <- function(covariance, inputs) {
  columns <- column_scales(inputs, covariance$layout$is_level)
  table <- covariance$parameters
  count <- length(table$held)
  scales <- list(
    typical = rep(1, count),
    lower = rep(1e-2, count),
    upper = rep(1e4, count),
    spatial = logical(count),
    constant = logical(count),
    columns = columns
  )
  for (k in which(table$parameter %in% c("lengthscale", "period"))) {
    leaf <- covariance$leaves[[table$leaf[k]]]
    own <- leaf$columns[leaf[[table$parameter[k]]] == k]
    varying <- own[columns$range[own] > 0]
    if (length(varying) == 0) {
      scales$constant[k] <- TRUE
    } else if (table$parameter[k] == "period") {
      scales$typical[k] <- max(columns$range[varying]) / 4
      scales$lower[k] <- 2 * min(columns$gap[varying])
      scales$upper[k] <- max(2 * columns$range[varying], 2 * scales$lower[k])
    } else if (leaf$type != "periodic") {
      # Distances add up over columns, so more columns need longer scales to stay correlated.
      scales$typical[k] <- sqrt(
        mean(columns$spread[varying]^2) * sum(columns$range[leaf$columns] > 0)
      )
      # Far below the spacing of the data, a kernel is only another name for noise.
      scales$lower[k] <- min(0.2 * min(columns$gap[varying]), scales$typical[k] / 10)
      scales$upper[k] <- 1e4 * max(columns$range[varying])
      scales$spatial[k] <- TRUE
    }
  }
  scales
}

# The sds that give each product the prior SD in `sizes`, as far as the held ones allow.
sds_for <- function(covariance, sizes) {
  scales <- product_scales(covariance)
  open <- covariance$free & covariance$parameters$parameter == "sd"
  values <- ifelse(is.na(covariance$parameters$held), 1, covariance$parameters$held)
  for (k in which(open)) {
    own <- scales$incidence[, k] > 0
    variances <- product_variances(list(values = values), scales)
    values[k] <- exp(mean(log(sizes[own] / sqrt(variances[own]))))
  }
  values
}

has_several_scales <- function(covariance, scales) {
  length(unique(covariance$parameters$leaf[scales$spatial])) > 1
}

# How each start departs from the typical values: a factor on the length scales, the ratio between
# successive terms of a sum, the ratio between their sds, and the share of the SD given to noise.
start_recipes <- function(covariance, scales, count) {
  if (has_several_scales(covariance, scales)) {
    return(list(
      c(1, 0.2, 0.3, 0.1),
      c(3, 0.15, 0.1, 0.02),
      c(1, 1, 1, 0.3),
      c(0.3, 0.3, 0.3, 0.1),
      c(3, 0.4, 0.3, 0.1),
      c(1, 0.1, 0.2, 0.01)
    ))
  }
  dimensions <- max(1, sum(scales$columns$range > 0))
  recipes <- list(c(1, 1, 1, 0.3), c(0.2, 1, 1, 0.1), c(3, 1, 1, 0.03))
  spacing <- 4 * count^(-1 / dimensions)
  if (spacing < 0.12) {
    recipes <- c(recipes, list(c(spacing, 1, 1, 0.1)))
  }
  recipes
}

# Values for all the kernel's parameters under one recipe. Like kernels in a sum go from long to
# short in formula order, so that a term named "trend" stays the trend.
start_values <- function(covariance, scales, recipe, size) {
  table <- covariance$parameters
  spatial <- unique(table$leaf[scales$spatial])
  is_periodic <- vapply(covariance$leaves, function(leaf) leaf$type == "periodic", NA)
  modulates <- spatial %in% unlist(Filter(function(own) any(is_periodic[own]), covariance$products))
  columns <- vapply(covariance$leaves[spatial], function(leaf) toString(leaf$columns), "")
  rank <- vapply(
    seq_along(spatial),
    function(k) sum((columns == columns[k] & !modulates)[seq_len(k - 1)]),
    0
  )
  factors <- ifelse(modulates, 3, recipe[1] * recipe[2]^rank)
  order <- vapply(
    covariance$products,
    function(own) max(0, ifelse(modulates, 1, rank)[spatial %in% own]),
    0
  )
  values <- scales$typical
  values[scales$spatial] <- values[scales$spatial] *
    factors[match(table$leaf[scales$spatial], spatial)]
  is_sd <- table$parameter == "sd"
  values[is_sd] <- sds_for(covariance, size * recipe[3]^order)[is_sd]
  values
}

# The periods at which the response, less a smooth trend, has most power.
strongest_periods <- function(x, response, lower, upper, count = 3) {
  rows <- order(x)[seq_len(min(length(x), 20000))]
  x <- x[rows] - x[rows[1]]
  range <- x[length(x)]
  if (range == 0) {
    return(sqrt(lower * upper))
  }
  left <- stats::.lm.fit(
    outer(2 * x / range - 1, 0:min(2, length(x) %/% 10), `^`),
    response[rows]
  )$residuals
  step <- 1 / (10 * range)
  power <- core(core_periodogram, x, left, step, min(ceiling(1 / (lower * step)), 10 * length(x)))
  periods <- 1 / (step * seq_along(power))
  peaks <- which(diff(sign(diff(c(Inf, power, 0)))) < 0 & periods >= lower & periods <= upper)
  best <- periods[utils::head(peaks[order(-power[peaks])], count)]
  # The strongest line may be an overtone of the true period.
  if (length(best) == 0) sqrt(lower * upper) else c(best, if (2 * best[1] < upper) 2 * best[1])
}

# For each period that is left to the data, its candidates.
period_candidates <- function(covariance, range, inputs, response) {
  table <- covariance$parameters
  open <- which(table$parameter == "period" & covariance$free & is.na(table$start))
  candidates <- lapply(open, function(k) {
    leaf <- covariance$leaves[[table$leaf[k]]]
    strongest_periods(
      inputs[, leaf$columns[leaf$period == k][1]],
      response,
      range$lower[k],
      range$upper[k]
    )
  })
  list(positions = open, values = candidates)
}
