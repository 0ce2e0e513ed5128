# The original scale of a transformed response. A `transform` is the steps that undo it, outermost
# first: expressions of `z`.

inverse_steps <- list(
  log = quote(exp(z)),
  log1p = quote(expm1(z)),
  log2 = quote(2^z),
  log10 = quote(10^z),
  exp = quote(log(z)),
  sqrt = quote(z^2),
  qlogis = quote(1 / (1 + exp(-z))),
  qnorm = quote(pnorm(z)),
  asinh = quote(sinh(z)),
  asin = quote(sin(z)),
  atanh = quote(1 - 2 / (exp(2 * z) + 1))
)
plain_wrappers <- c("(", "I", "c", "drop", "as.numeric", "as.double", "as.vector")

# The trapezoid rule converges geometrically for a normal weight, and reaches the far tail that a
# lognormal's variance lies in.
normal_nodes <- seq(-16, 16, 0.5)
# Beyond this many SDs, a value outside the transformation's range is taken not to occur.
likely_reach <- 5

is_original_scale <- function(asked, target) {
  is_original <- check_choice(asked$scale, c("fitted", "original"), "scale") == "original"
  if (is_original && (isTRUE(asked$link) || !is.null(asked$deriv) || target$constant == 0)) {
    abort(
      "Terms, derivatives and joint normals exist only on the fitted scale, not with ",
      "`scale = \"original\"`. Use `simulate()`, or a contrast in `combine`."
    )
  }
  is_original
}

# The step that undoes arithmetic with a `constant`, which may come first.
arithmetic_step <- function(operator, constant, is_first) {
  switch(
    paste0(operator, if (is_first && !operator %in% c("+", "*")) " first"),
    `+` = bquote(z - .(constant)),
    `-` = bquote(z + .(constant)),
    `- first` = bquote(.(constant) - z),
    `*` = bquote(z / .(constant)),
    `/` = bquote(z * .(constant)),
    `/ first` = bquote((z / .(constant))^-1),
    `^` = bquote(z^.(1 / constant)),
    `^ first` = bquote(log(z) / .(log(constant)))
  )
}

# The `step` that undoes the outermost part of a call, and the call `inside`; NULL if there is none.
outer_step <- function(call, has_data, value_of) {
  name <- call_name(call)
  is_data <- vapply(as.list(call)[-1], has_data, NA)
  inside <- call[[1 + which.max(is_data)]]
  constants <- lapply(as.list(call)[-1][!is_data], value_of)
  step <- if (name %in% c(plain_wrappers, "Surv")) {
    quote(z)
  } else if (sum(is_data) > 1 || !all(lengths(constants) == 1)) {
    NULL
  } else if (name == "scale") {
    bquote(z * .(if (isFALSE(constants$scale)) 1 else constants$scale) + .(constants$center + 0))
  } else if (length(constants) == 0) {
    if (name == "-") quote(-z) else inverse_steps[[name]]
  } else if (name == "log") {
    bquote(.(constants[[1]])^z)
  } else {
    arithmetic_step(name, constants[[1]], !is_data[1])
  }
  if (!is.null(step)) list(step = step, inside = inside)
}

transforming_calls <- c(
  names(inverse_steps),
  "abs",
  "acos",
  "acosh",
  "atan",
  "expm1",
  "plogis",
  "rank",
  "scale"
)

# Whether what is left of a response is on its own scale: a column, or a quantity that is made of
# several, as a rate is. Unless something `was_undone`, it may hide no transformation.
is_quantity <- function(call, has_data, was_undone) {
  if (!is.call(call) || call_name(call) %in% c("$", "[[", "[")) {
    return(TRUE)
  }
  columns <- Filter(function(name) has_data(as.name(name)), symbols_in(call))
  joins <- sum(vapply(as.list(call)[-1], has_data, NA)) > 1 ||
    call_name(call) %in% c("rowSums", "rowMeans")
  length(columns) > 1 && joins && (was_undone || !any(all.names(call) %in% transforming_calls))
}

# The text of a response that is given outside a formula, if it was plainly transformed there.
computed_response <- function(expression) {
  functions <- if (is.call(expression)) setdiff(all.names(expression), all.vars(expression))
  if (any(functions %in% transforming_calls)) strtrim(label_of(expression), 60)
}

# The steps that undo what was typed around such a response, if they leave nothing transformed.
given_transform <- function(call) {
  has_data <- function(call) length(all.vars(call)) > 0
  value_of <- function(call) quietly(eval(call, baseenv()))
  steps <- list()
  while (is.call(call) && call_name(call) != "scale" && length(call) > 1) {
    found <- outer_step(call, has_data, value_of)
    if (is.null(found)) {
      break
    }
    steps <- c(steps, if (!is.name(found$step)) found$step)
    call <- found$inside
  }
  if (length(steps) > 0 && is.null(computed_response(call))) steps
}

# NULL if the response is not transformed.
response_transform <- function(fit) {
  design <- fit$design
  if (!is.null(design$undone) && design_family(design) == "gaussian") {
    return(design$undone)
  }
  variable <- design$variables[[design$response]]
  has_data <- function(call) any(symbols_in(call) %in% variable$sources)
  value_of <- function(call) {
    value <- unname(eval(call, design$env))
    if (!is.null(variable$column) && length(value) > 1) value[variable$column] else value
  }
  title <- design$title %||% design$response
  call <- variable$call
  steps <- list()
  while (is.call(call) && !is.null(found <- outer_step(call, has_data, value_of))) {
    steps <- c(steps, if (!is.name(found$step)) found$step)
    call <- found$inside
  }
  lost <- design$computed_response %||% if (!is_quantity(call, has_data, length(steps) > 0)) call
  if (!is.null(lost)) {
    abort(
      "The response `",
      title,
      "` has no original scale, since ",
      if (is.character(lost)) {
        paste0("`", lost, "` was computed before the fit. Write it in a formula.")
      } else {
        paste0("`", call_name(lost), "()` cannot be undone.")
      }
    )
  }
  if (length(steps) == 0) {
    return(NULL)
  }
  if (!design_family(design) %in% c("gaussian", "censored")) {
    abort(
      under_family(design),
      "`",
      title,
      "` has no mean on its original scale. That needs `gaussian()`, and no terms in `noise_sd`."
    )
  }
  check_one_to_one(fit, call, steps, title)
  steps
}

# An even power has lost the sign.
check_one_to_one <- function(fit, call, steps, title) {
  rows <- fit$rows
  label <- fit$design$response
  sources <- intersect(symbols_in(call), names(rows$sources))
  given <- if (length(sources) > 0 && !takes(fit$design, "censored")) {
    quietly(eval(call, rows$sources[sources], fit$design$env))
  }
  if (
    is.numeric(given) &&
      length(given) == rows$count &&
      !isTRUE(all.equal(
        undo(steps, rows$values[[label]]),
        c(unclass(given)),
        tolerance = 1e-6,
        check.attributes = FALSE
      ))
  ) {
    abort(
      "The response `",
      title,
      "` has no original scale, since it gives different values the same result."
    )
  }
}

# A power of `z`, as opposed to a constant to the power of `z`.
is_from_zero <- function(step) {
  "log" %in% all.names(step) || call_name(step) == "^" && "z" %in% all.names(step[[2]])
}

apply_step <- function(step, values, expression = step) {
  if (is_from_zero(step)) {
    # A reciprocal's constant may be negative.
    sign <- if (call_name(step) == "^") sign(eval(step[[2]], list(z = 1))) else 1
    values[] <- sign * pmax(sign * values, 0)
  }
  if (call_name(step) == "sin") {
    values[] <- pmin(pmax(values, -pi / 2), pi / 2)
  }
  eval(
    expression,
    list(z = values, pnorm = stats::pnorm, dnorm = stats::dnorm, from_power = from_power),
    baseenv()
  )
}

undo <- function(transform, values) {
  for (step in transform) {
    values <- apply_step(step, values)
  }
  values
}

# The logarithm of the slope of undo().
log_slope <- function(transform, values) {
  total <- 0
  for (step in transform) {
    total <- total + log(abs(apply_step(step, values, stats::D(step, "z"))))
    values <- apply_step(step, values)
  }
  total
}

# E[y | f] for each of many `values` of f, by Gauss-Hermite quadrature of degree 9.
original_mean <- function(transform, values, noise) {
  if (all(noise == 0)) {
    return(undo(transform, values))
  }
  nodes <- sqrt(5 + c(-1, 1) * sqrt(10))
  at <- function(node) undo(transform, values + node * sqrt(noise))
  weights <- (7 + c(2, -2) * sqrt(10)) / 60
  8 /
    15 *
    at(0) +
    weights[1] * (at(nodes[1]) + at(-nodes[1])) +
    weights[2] * (at(nodes[2]) + at(-nodes[2]))
}

# As from respond(). With y = sum of c[k] He[k](z) in the Hermite polynomials of f + noise, and r
# the share of that variance which is f's, Var E[y | f] is the sum of c[k]^2 r^k (Mehler's formula).
original_moments <- function(predictive) {
  degree <- 20
  polynomials <- cbind(1, normal_nodes, matrix(0, length(normal_nodes), degree - 1))
  for (k in 2:degree) {
    polynomials[, k + 1] <- (normal_nodes * polynomials[, k] - sqrt(k - 1) * polynomials[, k - 1]) /
      sqrt(k)
  }
  weights <- proportions(stats::dnorm(normal_nodes))
  means <- c(predictive$mean)
  total <- c(predictive$variance + predictive$noise)
  shares <- c(predictive$variance) / (total + 1e-300)
  moments <- matrix(0, length(means), 3)
  for (own in split(seq_along(means), seq_along(means) %/% 20000)) {
    centre <- undo(predictive$transform, means[own])
    values <- undo(predictive$transform, means[own] + outer(sqrt(total[own]), normal_nodes)) -
      centre
    values[!is.finite(values) & abs(normal_nodes[col(values)]) > likely_reach] <- 0
    parts <- multiply(values, weights * polynomials)
    variance <- c(values^2 %*% weights) - parts[, 1]^2
    epistemic <- pmin(
      rowSums(parts[, -1, drop = FALSE]^2 * outer(shares[own], seq_len(degree), `^`)),
      variance
    )
    moments[own, ] <- c(centre + parts[, 1], pmax(epistemic, 0), pmax(variance - epistemic, 0))
  }
  if (!all(is.finite(moments[!is.na(means), ]))) {
    abort(
      "The original scale has no mean here: predictions reach where it is infinite. ",
      "Fit `log()` of it instead."
    )
  }
  moments
}

original_quantile <- function(predictive, probability, noisy) {
  transform <- predictive$transform
  middle <- stats::median(c(predictive$mean))
  ends <- undo(
    transform,
    middle +
      c(-1, 1) * (1e-3 * abs(middle) + stats::median(sqrt(predictive$variance + predictive$noise)))
  )
  if (isTRUE(ends[2] < ends[1])) {
    probability <- 1 - probability
  }
  if (noisy) {
    return(undo(transform, latent_quantile(predictive, probability, predictive$noise)))
  }
  mean_given(predictive, latent_quantile(predictive, probability))
}

# The responses of a fit's `rows` with any transformation undone.
original_responses <- function(fit, rows) {
  undone <- function(fit, values) {
    undo(tryCatch(response_transform(fit), woodbury_error = function(error) NULL), values)
  }
  values <- rows$values[[fit$design$response]]
  if (has_responses(fit)) {
    return(unname(map_functions(fit, function(view, k) unname(undone(view, values[, k])))))
  }
  fit$design$power <- NULL
  lapply(outcomes_of(fit$design, rows), function(values) unname(undone(fit, values)))
}

# A `table` from score_rows(), as a fit to the original response would have it.
original_scores <- function(table, predictive, transform, rows) {
  slopes <- log_slope(transform, table$observed) + numeric(nrow(table))
  if (!all(is.finite(slopes))) {
    abort(
      "Row ",
      listing(row_names(rows)[!is.finite(slopes)]),
      " is on the edge of a response's transformation, ",
      "where it has no density on the original scale. Add a constant, as in `sqrt(y + 1)`."
    )
  }
  table$quantile <- table$quantile %||% stats::pnorm(normal_scores(table))
  steps <- c(predictive$transform, transform)
  moments <- predictive_moments(c(on_link_scale(predictive), list(transform = steps)))
  table$log_density <- table$log_density - slopes * !(table$is_censored %||% FALSE)
  table[c("observed", "mean", "variance")] <- list(
    undo(transform, table$observed),
    moments$mean,
    moments$variance
  )
  table
}
