# Box and Cox's transformation. The rows keep the response as it was given, the core is shown its
# power, and predictive distributions undo that. So the fit is a Gaussian one whose design has a
# `power`: its `value`, the `error` of that if it was learnt, and the `top` described below.

#' @rdname families
#' @export
family_box_cox <- function(power = NULL) {
  holds <- is.null(power) || is_numbers(power) && length(power) == 1 && abs(power) <= largest_power
  check_rule(holds, power, "power", "NULL, or one number from -3 to 3")
  new_family("Box-Cox", "identity", list(power = as.double(power %||% NA)))
}

largest_power <- 3
# A small power's mean rests on its far tail, and a negative one has none. So the transformation
# goes on as a straight line above the `top`, which is this multiple of the largest response.
power_reach <- 10

to_power <- function(values, power) {
  if (is.null(power)) {
    return(values)
  }
  logs <- log(pmin(values, power$top))
  (if (power$value == 0) logs else expm1(power$value * logs) / power$value) +
    if (is.finite(power$top)) pmax(values - power$top, 0) * power$top^(power$value - 1) else 0
}

from_power <- function(values, value, top) {
  below <- pmin(values, to_power(top, new_power(value)))
  exp(if (value == 0) below else log1p(pmax(value * below, -1)) / value) +
    if (is.finite(top)) (values - below) * top^(1 - value) else 0
}

# The logarithm of to_power()'s slope.
power_log_slopes <- function(values, power) (power$value - 1) * log(pmin(values, power$top))

# As a `transform` has it.
power_steps <- function(design) {
  power <- design$power
  if (!is.null(power)) list(call("from_power", quote(z), power$value, power$top))
}

# With no `response` it has no top.
new_power <- function(value, response = Inf, error = NA_real_) {
  list(value = value, error = error, top = if (value < 1) power_reach * max(response) else Inf)
}

# The Gaussian fit to the power itself.
on_power_scale <- function(fit) {
  if (!is.null(fit$design$power)) {
    label <- fit$design$response
    fit$rows$values[[label]] <- to_power(pmax(fit$rows$values[[label]], 1e-300), fit$design$power)
    fit$design$power <- fit$model$settings$constants$power <- NULL
  }
  fit
}

# What the log likelihood of the response has beyond that of its power.
log_jacobian <- function(fit) {
  if (is.null(fit$design$power)) {
    0
  } else {
    sum(power_log_slopes(training_response(fit), fit$design$power))
  }
}

check_positive <- function(design, rows) {
  values <- rows$values[[design$response]]
  bad <- which(values <= 0 & row_weights(rows) > 0)[1]
  if (!is.na(bad)) {
    abort(
      "Under `family_box_cox()`, `",
      design$response,
      "` must be positive, but is ",
      format(values[bad]),
      " in row ",
      row_names(rows)[bad],
      "."
    )
  }
}

learn_power <- function(design, rows, settings, noise) {
  if (!is.null(design$responses) || takes(design, "censored")) {
    abort("Under `family_box_cox()`, `", design$response, "` must be one response, not censored.")
  }
  check_positive(design, rows)
  response <- rows$values[[design$response]]
  found <- list(value = settings$constants$power, error = NA_real_)
  if (is.na(found$value)) {
    found <- search_power(design, rows, settings, noise)
  }
  new_power(found$value, response, found$error)
}

# A kernel's search is costly, so its power comes from some of the rows if they settle it so well.
rows_for_power <- 600
enough_power_error <- 0.04

search_power <- function(design, rows, settings, noise) {
  response <- rows$values[[design$response]]
  if (all(response == response[1])) {
    return(list(value = 1, error = NA_real_))
  }
  # Over its geometric mean the response has no Jacobian, and much the same scale at every power.
  is_free <- design$linear$intercept && length(design$offsets) == 0 && noise_is_estimated(noise)
  settings$integrate <- FALSE
  found <- list(value = 0.5, error = Inf)
  count <- if (is.null(settings$kernel)) rows$count else rows_for_power
  repeat {
    some <- sample_rows(rows, if (count > rows$count / 2) rows$count else count)
    own <- some$values[[design$response]]
    some$values[[design$response]] <- own / if (is_free) exp(mean(log(own))) else 1
    is_all <- some$count == rows$count
    climb <- function() climb_power(design, some, settings, noise, found$value)
    # A sample may lack some level.
    found <- if (is_all) climb() else tryCatch(climb(), woodbury_error = function(error) found)
    if (is_all || found$error < enough_power_error) {
      return(found)
    }
    count <- max(ceiling(1.5 * count * (found$error / enough_power_error)^2), 2 * count)
  }
}

# By the secant method. With the hyperparameters at their best, the slope of the evidence by the
# power is the same as with them held, which takes no search.
climb_power <- function(design, rows, settings, noise, value) {
  difference <- 0.02
  most_fits <- 8
  response <- rows$values[[design$response]]
  slopes <- values <- numeric()
  for (count in seq_len(most_fits)) {
    design$power <- new_power(value, response)
    fit <- c(learn_function(design, rows, settings, noise), list(rows = rows))
    settings$kernel <- fit$model$settings$kernel
    at <- function(step) {
      fit$design$power <- new_power(value + step, response)
      condition_in_core(fit, rows)$log_evidence + log_jacobian(fit)
    }
    near <- vapply(c(-1, 0, 1) * difference, at, 0)
    values <- c(value, values)
    slopes <- c((near[3] - near[1]) / (2 * difference), slopes)
    # The hyperparameters' freedom can only flatten the curve.
    held <- max(-diff(near, differences = 2) / difference^2, 1)
    free <- -diff(slopes[1:2]) / diff(values[1:2])
    curvature <- if (isTRUE(free > 0)) min(free, held) else held / count
    target <- min(
      max(value + min(max(slopes[1] / curvature, -1), 1), -largest_power),
      largest_power
    )
    is_done <- count > 1 && abs(target - value) < 0.2 / sqrt(curvature)
    value <- if (target == value && count == 1) value - sign(value - 0.1) * difference else target
    if (is_done) {
      break
    }
  }
  list(value = value, error = 1 / sqrt(curvature))
}

power_row <- function(power, level) {
  if (!is.null(power)) {
    reach <- stats::qnorm((1 + level) / 2) * power$error
    family_row("power", power$value + c(0, -reach, reach), identity)
  }
}

# For the columns of a `ts`: the power from 0 to 1 under which their changes are steadiest, or NULL
# unless that is better than none. It is the likelihood of a seasonal random walk.
series_power <- function(series) {
  # As for AIC.
  least_gain <- 1
  values <- matrix(series, NROW(series))
  cycle <- max(round(stats::frequency(series)), 1)
  if (!all(values > 0, na.rm = TRUE) || nrow(values) < cycle + 8) {
    return(NULL)
  }
  logs <- scale(log(values), scale = FALSE)
  # Each change is for the level that it came to.
  is_used <- !is.na(diff(diff(logs), cycle))
  levels <- utils::tail(logs, -1 - cycle) * is_used
  evidence <- function(value) {
    changes <- diff(to_power(exp(logs), new_power(value)))
    changes <- if (cycle > 1) diff(changes, cycle) else changes[-1, , drop = FALSE]
    squares <- colSums(scale(changes * is_used / is_used, scale = FALSE)^2, na.rm = TRUE)
    sum(-colSums(is_used) * log(squares + 1e-300) / 2) + value * sum(levels, na.rm = TRUE)
  }
  powers <- (0:20) / 20
  scores <- vapply(powers, evidence, 0)
  if (max(scores) > scores[21] + least_gain) powers[which.max(scores)]
}
