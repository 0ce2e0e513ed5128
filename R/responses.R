#' Several responses
#'
#' [blr()] and [gpr()] take `cbind(a, b) ~ ...`, or a matrix `y`, under Gaussian noise. Cells may be
#' `NA`; a row is left out only if all of its responses are. Each response has its own linear
#' coefficients and noise SD, in its own units, and `noise_sd` may hold one for each.
#'
#' [blr()] fits each response as it would alone, and relates their errors by the correlation of
#' their residuals. Under [prior_flat()] that equals [lm()].
#'
#' In [gpr()] the covariance of responses \eqn{a} and \eqn{b} is \eqn{\sum_t B_t[a, b]\, k_t(x,
#' x')}{sum over t of B_t[a, b] k_t(x, x')}, with a matrix \eqn{B_t} learnt for each term. So one
#' response fills another's gaps. A term's held `sd` holds the diagonal of its matrix.
#'
#' * Up to 12 responses are one process over the observed cells, which any `method` solves. Complete
#'   rows with one term take a Kronecker product, at the cost of a single fit for each response.
#'   Their noise is taken to be correlated if the evidence favours that, with gaps too.
#' * More responses are reduced to the principal axes that stand out from their noise, with a
#'   process for each. What is left counts as noise, and the axes' own uncertainty is carried into
#'   the predictions. If a row has few of them, or a term's `sd` is held, they are fitted apart.
#'
#' A response that is constant, or an exact linear function of others, follows from those.
#'
#' @section Results:
#' [predict()][predict.woodbury_gpr], `fitted()`, `residuals()`, `coef()` and [log_density()] give a
#' column for each response. With `se.fit` or an `interval`, `predict()` gives a list of such
#' matrices: `fit`, `se.fit`, `lwr` and `upr`. `type = "moments"`, `"joint"` and [cross_validate()]
#' give one response after another, `type = "terms"` a list by response, and `simulate()` a matrix
#' for each draw. Under [gpr()] with up to 12 responses, leave-one-out leaves out a cell, and keeps
#' the rest of its row. `summary()` has the `correlations`, and `plot()` a panel for each
#' `response`. Tools that need one response say so.
#' @references Alvarez, M. A., Rosasco, L. and Lawrence, N. D. (2012). Kernels for vector-valued
#'   functions: a review. *Foundations and Trends in Machine Learning*, 4(3), 195--266.
#' @concept co-kriging
#' @concept multi-output Gaussian process
#' @concept coregionalization
#' @concept multivariate regression
#' @examples
#' fit <- gpr(cbind(ozone = log(Ozone), Wind) ~ Temp, airquality)
#' predict(fit, data.frame(Temp = c(60, 90)), interval = "credible")
#' summary(fit)$correlations
#' plot(fit)
#' @name woodbury-responses
NULL

# A full covariance of more responses has more parameters than a search can afford.
most_stacked_responses <- 12

# What a form of several responses answers, beyond what is in functions.R.

# For a view: posterior_of(), predictive_noise(), and leave_one_out() at all the active rows.
response_posterior <- function(form, view, rows, target, wanted) UseMethod("response_posterior")
response_noise <- function(form, view, rows) UseMethod("response_noise")
response_left_out <- function(form, view) UseMethod("response_left_out")
# The `mean` and "covariance", or "draws", of one response after another, less the offsets.
joint_posterior <- function(form, fit, rows, target, wanted) UseMethod("joint_posterior")
# The coefficients' `mean` and `variance`, a column for each response, and perhaps `covariance`.
response_coefficients <- function(form, fit, wanted) UseMethod("response_coefficients")
# R, for the noise's correlations R R' off the diagonal.
noise_root <- function(form, fit) UseMethod("noise_root")

has_responses <- function(fit) !is.null(.subset2(fit, "design")$responses)

# Where a view keeps the `whole` fit, its own number `k`, and a `memo` that it shares with others.
view_of <- function(fit) .subset2(fit, "model")$view

response_names <- function(variable, label) {
  names <- variable$names %||% character(variable$width)
  call <- variable$call
  typed <- if (call_name(call) == "cbind" && length(call) == variable$width + 1) {
    labels_of(as.list(call)[-1])
  } else {
    paste0(if (is.name(call)) label else "y", seq_along(names))
  }
  make.unique(ifelse(is.na(names) | !nzchar(names), typed, names))
}

describe_responses <- function(design) {
  label <- design$response
  variable <- design$variables[[label]]
  if (!is.null(families[[design$family]]$steady)) {
    abort("With several responses, a formula for `noise_sd` must only add up inputs.")
  }
  if (!has_exact_sites(design$family)) {
    abort(
      under_family(design),
      "`",
      label,
      "` must be one response, not ",
      variable$width,
      ". Several need `gaussian()`."
    )
  }
  parts <- if (call_name(variable$call) == "cbind") labels_of(as.list(variable$call)[-1])
  factors <- names(Filter(is.factor, design$prototypes[intersect(parts, names(design$prototypes))]))
  if (length(factors) > 0) {
    abort("Each of several responses must be numeric, but ", ticked(factors), " is a factor.")
  }
  design$responses <- response_names(variable, label)
  design
}

# Less the offsets.
response_matrix <- function(design, rows) unname(response_of(design, rows))

# The design for response `k` alone.
response_design <- function(design, k) {
  variable <- design$variables[[design$response]]
  is_listed <- call_name(variable$call) == "cbind" && length(variable$call) == variable$width + 1
  design$variables[[design$response]] <- list(
    call = if (is_listed) variable$call[[k + 1]] else variable$call,
    sources = variable$sources,
    width = 1L,
    column = if (!is_listed) k
  )
  design$title <- design$responses[k]
  design$responses <- NULL
  design
}

# The rows in which it was observed.
response_rows <- function(design, rows, k) {
  values <- rows$values[[design$response]] <- unname(rows$values[[design$response]][, k])
  if (anyNA(values)) subset_rows(rows, !is.na(values)) else rows
}

# A fit to one response, from the fields that a learner gives.
new_part <- function(fields, rows, model, slot) {
  fields$model$slot <- slot
  fields$rows <- rows
  new_fit(model, fields, call(model))
}

# The fields of a fit to several responses. `noise` makes that of a part, from its `noise_sd`.
learn_responses <- function(design, rows, settings, noise) {
  values <- response_matrix(design, rows)
  counts <- colSums(!is.na(values))
  if (any(counts == 0)) {
    abort(
      "Every response must have an observed cell, but ",
      ticked(design$responses[counts == 0]),
      " has none."
    )
  }
  if (!is.null(settings$kernel) && has_auto(settings$kernel)) {
    k <- which.max(counts)
    own <- response_rows(design, rows, k)
    settings$asked <- settings$kernel
    settings$kernel <- choose_kernel(response_design(design, k), own, settings, noise_for(noise, k))
  }
  learn <- if (!is.null(settings$prior) || all(apply(values, 2, is_constant))) {
    learn_apart
  } else if (ncol(values) <= most_stacked_responses) {
    learn_stacked
  } else if (suits_axes(values, settings$kernel)) {
    learn_axes
  } else {
    learn_apart
  }
  settings$is_default <- NULL
  form <- learn(design, rows, settings, noise)
  first <- form$parts[[1]]$model
  model <- list(
    settings = settings,
    family = "gaussian",
    form = form,
    method = form$method,
    count = rows$count,
    log_evidence = form$log_evidence,
    trouble = form$trouble
  )
  if (!is.null(settings$kernel)) {
    terms <- kernel_terms(settings$kernel)
    model$covariance <- list(terms = term_names(settings$kernel))
    model$term_variables <- lapply(first$term_variables, setdiff, loadings_label)
    model$term_is_grouped <- vapply(terms, is_grouped, NA)
  }
  list(design = design, model = model, noise = noise)
}

is_constant <- function(values) !isTRUE(diff(range(values, na.rm = TRUE)) > 0)

# The noise of response `k`, out of that of them all.
noise_for <- function(noise, k) replace(noise, "given", list(lapply(noise$given, `[`, k)))

# A view whose answers come from the form. Its mixture is that of the `part`, if it has one.
derived_view <- function(fit, k, memo, part = NULL) {
  form <- form_of(fit)
  noise <- c(noise_for(fit$noise, k), sd = form$noise_sds[k])
  noise$freedom <- form$parts[[1]]$noise$freedom /
    (part$design$variables[[loadings_label]]$width %||% 1)
  model <- fit$model[names(fit$model) != "form"]
  model$mixture <- mixture_of(part)[c("shares", "is_student")]
  model$view <- structure(list(whole = fit, k = k, memo = memo), class = "woodbury_view")
  fit$rows <- response_rows(fit$design, fit$rows, k)
  fit[c("design", "model", "noise")] <- list(response_design(fit$design, k), model, noise)
  class(fit) <- setdiff(class(fit), "woodbury_responses")
  fit
}

# The `value` for a `key`, which is computed only for the first view that asks.

with_form <- function(fit, form, rows) {
  fit$model[c("form", "count", "log_evidence")] <- list(form, rows$count, form$log_evidence)
  fit
}

# Each note once, with the names of the parts that have it.
notes_of_parts <- function(parts, names) {
  notes <- lapply(parts, function(part) part$model$trouble)
  owners <- split(rep(names, lengths(notes)), unlist(notes) %||% character())
  paste0("For ", vapply(owners, ticked, ""), ": ", names(owners), recycle0 = TRUE)
}

# The `mean` and `variance` of posterior_of() over all of a fit's components.
matched_moments <- function(fit, at) {
  mean <- mixed_mean(fit, at$mean)
  list(
    mean = mean,
    variance = if (!is.null(at$variance)) mixed_mean(fit, at$variance + (at$mean - mean)^2)
  )
}

# The weight that a target's rows, or sums of them, give to a constant.
constant_weights <- function(target, rows) {
  target$constant * if (is.null(target$sums)) rep(1, rows$count) else colSums(target$sums)
}
