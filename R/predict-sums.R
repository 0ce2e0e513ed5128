# Weighted sums of the rows of a query. `sums` have their `count`, and entries that each give a
# `row` a `weight` in a `sum`.

# Sums that share a call to the core, which holds a column for each.
sums_at_once <- 64
# Draws of sums that are not linear: as many as take this many cells, within limits, and so many
# cells at a time.
cells_for_sample <- 3e6
sample_sizes <- c(1000, 10000)
cells_at_once <- 3e6

zone_sums <- function(formula, fit, newdata, count) {
  check_rule(length(formula) == 2, formula, "combine", "a one-sided formula, as in `~ zone`")
  calls <- term_calls(explain_errors(stats::terms(formula), "`combine` could not be read"))
  data <- if (is.null(newdata)) {
    source_columns(fit$rows, sources_of(fit$design, names(fit$design$variables)))
  } else {
    as_new_data(fit$design, newdata, "newdata")
  }
  absent <- setdiff(all.vars(formula), names(data))
  absent <- absent[
    !vapply(
      absent,
      function(name) is.atomic(get0(name, environment(formula), ifnotfound = list())),
      NA
    )
  ]
  if (length(absent) > 0) {
    abort("`newdata` must have the column ", ticked(absent), " for `combine`.")
  }
  columns <- Map(
    function(call, label) {
      values <- evaluate_call(call, data, environment(formula), label)
      check_rule(
        is.atomic(values) && length(values) == count,
        values,
        label,
        "a column with each row's zone"
      )
      if (anyNA(values)) {
        abort(
          "Every row must be in a zone, but `",
          label,
          "` is missing in row ",
          listing(which(is.na(values))),
          "."
        )
      }
      values
    },
    calls,
    names(calls)
  )
  zones <- if (length(calls) == 0) {
    factor(rep("average", count))
  } else {
    interaction(columns, drop = TRUE, sep = ":")
  }
  sum <- as.integer(zones)
  list(
    count = nlevels(zones),
    names = levels(zones),
    row = seq_len(count),
    sum = sum,
    weight = 1 / tabulate(sum)[sum]
  )
}

matrix_sums <- function(weights, count) {
  if (is.data.frame(weights) || inherits(weights, "Matrix")) {
    weights <- as.matrix(weights)
  }
  is_numbers <- (is.numeric(weights) || is.logical(weights)) && all(is.finite(weights))
  check_rule(is_numbers, weights, "combine", "a one-sided formula, or a matrix of finite numbers")
  weights <- if (is.matrix(weights)) weights else matrix(weights, 1)
  check_rule(
    ncol(weights) == count,
    weights,
    "combine",
    paste("a matrix with a column for each of the", counted(count, "row"))
  )
  cells <- which(weights != 0)
  list(
    count = nrow(weights),
    names = rownames(weights) %||% as.character(seq_len(nrow(weights))),
    row = (cells - 1) %/% nrow(weights) + 1,
    sum = (cells - 1) %% nrow(weights) + 1,
    weight = as.double(weights[cells])
  )
}

with_sums <- function(query, combine, fit, newdata) {
  known <- if (is.null(newdata)) {
    rep(TRUE, query$rows$count)
  } else {
    rep_len(query$known, length(query$names))
  }
  sums <- if (is_formula(combine)) {
    zone_sums(combine, fit, newdata, length(known))
  } else {
    matrix_sums(combine, length(known))
  }
  if (sums$count == 0 || query$rows$count == 0 && all(known)) {
    abort("`combine` needs at least one row, and one sum of them.")
  }
  lost <- which(!known[sums$row])
  if (length(lost) > 0) {
    abort(
      "`combine` needs every row that it uses, but row ",
      listing(unique(query$names[sums$row[lost]])),
      " of ",
      quoted(unique(sums$names[sums$sum[lost]])),
      " has a missing input. Fill it in, or leave it out."
    )
  }
  sums$row <- cumsum(known)[sums$row]
  sums$rows <- query$rows$count
  query[c("sums", "known", "names", "automatic")] <- list(sums, TRUE, sums$names, FALSE)
  query
}

# A column for each of the sums that are `chosen`, and a row for each of the `rows`.
dense_sums <- function(
  sums,
  entries = TRUE,
  rows = seq_len(sums$rows),
  chosen = seq_len(sums$count)
) {
  check_memory(
    5 * as.double(length(rows)) * length(chosen),
    paste("Combining", counted(length(rows), "row"), "in", counted(length(chosen), "way")),
    "Use fewer rows"
  )
  places <- cbind(match(sums$row[entries], rows), match(sums$sum[entries], chosen))
  replace(matrix(0, length(rows), length(chosen)), places, sums$weight[entries])
}

# The sums of each column of `values`, with the weights to a `power`.
add_up <- function(sums, values, power = 1) {
  values <- as.matrix(values)
  if (length(sums$row) > 4 * sums$rows) {
    return(multiply(dense_sums(sums)^power, values, transpose_left = TRUE))
  }
  totals <- matrix(0, sums$count, ncol(values))
  totals[sort(unique(sums$sum)), ] <- rowsum(
    sums$weight^power * values[sums$row, , drop = FALSE],
    sums$sum
  )
  totals
}

answer_sums <- function(fit, query, wanted, target) {
  sums <- query$sums
  query$sums <- NULL
  is_normal <- query$link || has_exact_sites(fit$model$family) && is_linear(fit, query)
  if (!is_normal && (wanted != "mean" || !is_linear(fit, query))) {
    return(sampled_sums(fit, query, sums, wanted))
  }
  noise <- query$noise
  if (!is.matrix(noise)) {
    noise <- rep_len(noise, sums$rows)
  }
  if (wanted == "covariance") {
    target$sums <- dense_sums(sums)
    predictive <- answer_query(fit, query, wanted, target)
    # Sums that share a row share its noise.
    variances <- rep_len(
      if (is.matrix(noise)) mixed_mean(fit, predictive$noise) else predictive$noise,
      sums$rows
    )
    predictive$covariance <- predictive$covariance + crossprod(target$sums, variances * target$sums)
    return(replace(predictive, "noise", 0))
  }
  batch_of <- function(sum) (sum - 1) %/% sums_at_once
  batches <- split(seq_len(sums$count), batch_of(seq_len(sums$count)))
  entries <- split(seq_along(sums$sum), factor(batch_of(sums$sum), seq_along(batches) - 1))
  parts <- Map(
    function(chosen, entries) {
      used <- sort(unique(c(sums$row[entries], 1)))
      target$sums <- dense_sums(sums, entries, used, chosen)
      target <- target_at(target, used, sums$rows)
      query$rows <- subset_rows(query$rows, used)
      answer_query(fit, query, wanted, target)
    },
    batches,
    entries
  )
  predictive <- parts[[1]]
  for (field in c("mean", if (wanted == "variance") "variance")) {
    predictive[[field]] <- do.call(rbind, lapply(parts, function(part) as.matrix(part[[field]])))
  }
  is_silent <- identical(predictive$noise, 0)
  replace(predictive, "noise", list(if (is_silent) 0 else c(add_up(sums, noise, 2))))
}

# `count` joint draws of each of `read(predictive)`, summed a few draws at a time.
draw_sums <- function(fit, query, sums, count, read) {
  query$sums <- NULL
  check_draws(sums$count, count)
  classes <- if (gives_probabilities(fit$model$family)) length(fit$design$classes) else 1
  size <- max(1, cells_at_once %/% (classes * sums$rows))
  parts <- lapply(diff(unique(c(seq(0, count, size), count))), function(draws) {
    query$target$draws <- draws
    lapply(read(answer_query(fit, query, "draws")), add_up, sums = sums)
  })
  do.call(Map, c(cbind, parts))
}

drawn_sums <- function(fit, query, count, noisy) {
  if (gives_probabilities(fit$model$family) && noisy) {
    abort("Classes cannot be added up. Use `predict()` for their average probabilities.")
  }
  draw_sums(fit, query, query$sums, count, function(at) list(predictive_draws(at, noisy)))[[1]]
}

# The same draws at every call, which leave the user's random stream as it was.
repeatably <- function(code) {
  had_stream <- exists(".Random.seed", globalenv(), inherits = FALSE)
  on.exit(if (!had_stream) rm(".Random.seed", envir = globalenv()))
  `attr<-`(with_seed(1, code), "seed", NULL)
}

repeatable_sums <- function(fit, query, sums, read) {
  count <- min(max(cells_for_sample %/% sums$rows, sample_sizes[1]), sample_sizes[2])
  repeatably(draw_sums(fit, query, sums, count, read))
}

row_variances <- function(draws) rowSums((draws - rowMeans(draws))^2) / (ncol(draws) - 1)

# Draws cost a factorisation for each component. With many rows they come from a few, and are then
# stretched to the whole mixture's mean, and to its variance of the sum's linear part.
rows_for_all_components <- 500

thinned <- function(fit, count) {
  change_functions(fit, function(own, recode) {
    shares <- component_shares(own)
    if (is_integrated(own)) {
      own$model$mixture$shares <- proportions(
        shares * (rank(-shares, ties.method = "first") <= count)
      )
    }
    own
  })
}

# How fast each row's mean follows its function.
response_slopes <- function(fit, query, moments) {
  query[c("link", "transform")] <- list(TRUE, NULL)
  sqrt(
    moments$epistemic /
      (predictive_moments(answer_query(fit, query, "variance"))$epistemic + 1e-300)
  )
}

sampled_sums <- function(fit, query, sums, wanted) {
  rows <- predictive_moments(answer_query(fit, query, "variance"))
  moments <- list(mean = c(add_up(sums, rows$mean)), aleatoric = c(add_up(sums, rows$aleatoric, 2)))
  predictive <- list(family = fit$model$family, moments = moments)
  if (wanted == "mean") {
    return(predictive)
  }
  is_thinned <- is_integrated(fit) && sums$rows > rows_for_all_components
  slopes <- if (is_thinned) response_slopes(fit, query, rows)
  read <- function(at) {
    c(
      list(means = predictive_draws(at, FALSE)),
      if (query$is_noisy) list(noisy = predictive_draws(at, TRUE)),
      if (is_thinned) list(linear = slopes * latent_draws(at))
    )
  }
  draws <- repeatable_sums(if (is_thinned) thinned(fit, 1) else fit, query, sums, read)
  if (is_thinned) {
    sums$weight <- sums$weight * slopes[sums$row]
    query[c("sums", "link", "transform")] <- list(sums, TRUE, NULL)
    wanted <- predictive_moments(answer_query(fit, query, "variance"))$epistemic
    stretch <- sqrt(wanted / (row_variances(draws$linear) + 1e-300))
    change <- moments$mean + stretch * (draws$means - rowMeans(draws$means)) - draws$means
    draws <- lapply(draws, `+`, change)
  }
  epistemic <- row_variances(draws[[1]])
  predictive$moments <- list(
    mean = moments$mean,
    variance = epistemic + moments$aleatoric,
    epistemic = epistemic,
    aleatoric = moments$aleatoric
  )
  c(predictive, sample = function(noisy) draws[[1 + noisy]])
}

# As from probability_uncertainties(), for sums of the classes' probabilities.
summed_probability_uncertainties <- function(fit, query, level) {
  if (query$rows$count > rows_for_all_components) {
    fit <- thinned(fit, 8)
  }
  draws <- repeatable_sums(fit, query, query$sums, drawn_probabilities)
  by_class <- function(read) `colnames<-`(do.call(cbind, lapply(draws, read)), fit$design$classes)
  limit <- function(side) {
    by_class(function(own) apply(own, 1, stats::quantile, (1 + side * level) / 2))
  }
  c(
    list(variance = by_class(row_variances)),
    if (!is.null(level)) list(lwr = limit(-1), upr = limit(1))
  )
}
