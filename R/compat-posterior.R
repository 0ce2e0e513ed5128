# Draws for the posterior package, and leave-one-out for loo.

#' @rdname woodbury-ecosystem
#' @exportS3Method posterior::as_draws
as_draws.woodbury_fit <- function(x, newdata = NULL, ndraws = 1000, seed = NULL, ...) {
  x <- open_regression(x, "x")
  ndraws <- check_count(ndraws, "ndraws")
  draws <- with_seed(
    seed,
    if (is.null(newdata) && ...length() == 0) {
      parameter_draws(x, ndraws)
    } else {
      draw <- function(..., noise = FALSE) stats::simulate(x, ndraws, NULL, newdata, noise, ...)
      values <- as.matrix(draw(...))
      structure(values, dimnames = list(sprintf("f[%d]", seq_len(nrow(values))), NULL))
    }
  )
  posterior::as_draws_matrix(t(structure(draws, seed = NULL)))
}

# posterior's defaults would leave the arguments behind.
#' @exportS3Method posterior::as_draws_array
as_draws_array.woodbury_fit <- function(x, ...) {
  posterior::as_draws_array(posterior::as_draws(x, ...))
}

#' @exportS3Method posterior::as_draws_df
as_draws_df.woodbury_fit <- function(x, ...) posterior::as_draws_df(posterior::as_draws(x, ...))

#' @exportS3Method posterior::as_draws_list
as_draws_list.woodbury_fit <- function(x, ...) posterior::as_draws_list(posterior::as_draws(x, ...))

#' @exportS3Method posterior::as_draws_matrix
as_draws_matrix.woodbury_fit <- function(x, ...) {
  posterior::as_draws_matrix(posterior::as_draws(x, ...))
}

#' @exportS3Method posterior::as_draws_rvars
as_draws_rvars.woodbury_fit <- function(x, ...) {
  posterior::as_draws_rvars(posterior::as_draws(x, ...))
}

#' @rdname woodbury-ecosystem
#' @exportS3Method loo::loo
loo.woodbury_fit <- function(x, ...) {
  x <- open_regression(x, "x")
  # Its other arguments only improve a sampler's estimate of what is exact here.
  check_not_asked(
    "loo",
    list(...),
    list(newdata = NULL, resp = NULL, re_formula = NULL, re.form = NULL, group = NULL)
  )
  rows <- active_rows(training_rows(x, "`loo()`"))
  elpd <- held_out_table(x, NULL, FALSE, TRUE)$log_density
  if (anyNA(elpd)) {
    abort(
      "`loo()` needs every row to be predictable from the others, but row ",
      listing(row_names(rows)[is.na(elpd)]),
      " is not."
    )
  }
  outcomes <- scored_outcomes(x, rows)
  within <- predictive_log_density(predictive_at(x, one_copy_of(x, rows)), outcomes) +
    (outcomes$stretch %||% 0)
  pointwise <- cbind(elpd_loo = elpd, p_loo = within - elpd, looic = -2 * elpd)
  pointwise <- for_each_copy(pointwise, frequencies_of(x, rows))
  estimates <- cbind(
    Estimate = colSums(pointwise),
    SE = sqrt(nrow(pointwise) * apply(pointwise, 2, stats::var))
  )
  # loo_model_weights() takes only the class of importance sampling, with its draws by rows.
  structure(
    list(estimates = estimates, pointwise = pointwise),
    class = c("woodbury_loo", "psis_loo", "loo"),
    dims = c(1L, nrow(pointwise)),
    yhash = sprintf("%.17g", scrambled(rbind(rows$values[[x$design$response]])))
  )
}

# loo takes each row for one observation. A weight that is no count multiplies its row instead.
for_each_copy <- function(pointwise, frequencies) {
  if (is.null(frequencies) || !all(is_whole(frequencies))) {
    return(pointwise * (frequencies %||% 1))
  }
  check_memory(
    8 * sum(frequencies),
    paste("A score for each of", counted(sum(frequencies), "observation")),
    "Use `cross_validate()`"
  )
  pointwise[rep(seq_along(frequencies), round(frequencies)), , drop = FALSE]
}

#' @exportS3Method loo::loo_model_weights
loo_model_weights.woodbury_fit <- function(x, ...) {
  given <- list(x, ...)
  is_fit <- vapply(given, is_regression, NA)
  fits <- name_fits(given[is_fit], as.list(substitute(list(x, ...)))[-1][is_fit])
  if (attr(common_rows(fits), "is_original")) {
    abort("Fits to weigh must have the same response, transformed in the same way.")
  }
  do.call(loo::loo_model_weights, c(list(lapply(fits, loo::loo)), given[!is_fit]))
}

#' @export
print.woodbury_loo <- function(x, digits = 1, ...) {
  cat("Leave-one-out in closed form, on ", counted(nrow(x$pointwise), "row"), "\n\n", sep = "")
  print(round(x$estimates, digits))
  invisible(x)
}
