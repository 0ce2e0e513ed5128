#' Summarise a fit
#'
#' For a regression: how much it explains, what each input and term does, the coefficients and
#' hyperparameters with their 95% limits, the leave-one-out scores, and the effective degrees of
#' freedom \eqn{\sum_i \partial \hat y_i / \partial y_i}{sum of d fitted[i] / d y[i]}. For a latent
#' variable model: the loadings and each dimension's share of the variance. Both list any trouble.
#'
#' An input's `effect` is the average change in the response's mean as it goes `from` its lower
#' quartile `to` its upper one, over a sample of the rows and for a typical group. A factor goes
#' from its first level to the one that differs most. Its `share` is the total one of
#' [variance_shares()], from a small sample. A term's `sd` is that of its values over the rows, and
#' its `share` is its covariance with their sum, over that sum's variance; a kernel term's `edf` is
#' its effective degrees of freedom. A note names any two smooth terms that could stand in for each
#' other (concurvity over 0.9).
#'
#' `coef()` of the summary has each coefficient's `estimate`, its `sd` and limits, and its
#' [test][woodbury-tests]: `df`, `statistic` and `p`. Ordered classes' `cut_points` are less the
#' intercept and the average of any smooth terms. The intercept is not shown beside a kernel that
#' can shift the whole function, or for ordered classes.
#'
#' @param object A fit.
#' @param ... Must be empty.
#' @return A list that prints as a report, with `hyperparameters` and `trouble`. A regression adds
#'   `coefficients`, any `cut_points` and, if it keeps its rows, `edf`, `leave_one_out` (see
#'   [cross_validate()]), the shares of variance `explained` in sample and left out, `inputs` (up to
#'   20) and `terms` (if it has several kernel terms). With [several responses][woodbury-responses]
#'   it has a table of `responses` in place of those, and their `correlations`. A latent variable
#'   model has `loadings` and either `shares` or, for [gplvm()], each dimension's `relevance`.
#' @inherit gpr references
#' @examples
#' summary(gpr(Volume ~ Girth + Height, trees))
#' summary(ppca(USArrests, scale. = TRUE))
#' @export
summary.woodbury_fit <- function(object, ...) {
  check_dots_empty("summary", ...)
  object <- open_fit(object)
  result <- list(
    title = model_title(object),
    header = header_fields(object),
    hyperparameters = hyperparameters(object),
    trouble = fit_notes(object)
  )
  own <- if (has_responses(object)) {
    summarise_responses(object, result$hyperparameters)
  } else if (is_regression(object)) {
    summarise_regression(object)
  } else {
    list(
      loadings = stats::coef(object),
      shares = object$model$shares,
      relevance = if (inherits(object, "woodbury_gplvm")) dimension_relevance(object)
    )
  }
  result <- c(result, Filter(Negate(is.null), own))
  result$trouble <- c(result$trouble, result$advice)
  result$advice <- NULL
  result$hides_intercept <- is_regression(object) && hides_intercept(object)
  if (is_tested_by_term(object)) {
    result$trouble <- c(result$trouble, concurvity_notes(central_model(object)))
  }
  result$linear_notes <- linear_kernel_notes(object)
  structure(result, class = "woodbury_summary")
}

summarise_regression <- function(fit) {
  result <- list(
    coefficients = coefficient_table(fit, 0.95),
    parameters = parameter_coefficients(fit, 0.95),
    cut_points = cut_points(fit)
  )
  if (is.null(fit$rows) || fit$model$count < 2) {
    return(result)
  }
  rows <- active_rows(fit$rows)
  left_out <- leave_one_out(fit, rows)
  scores <- score_rows(fit, left_out, rows)
  scores$weight <- frequencies_of(fit, rows)
  c(
    result,
    list(
      edf = sum(leverages(left_out)),
      leave_one_out = held_out_scores(scores),
      explained = if (!takes(fit$design, "times")) explained_shares(fit, left_out, rows),
      inputs = input_effects(fit),
      terms = term_shares(fit),
      outliers = outliers_of(fit),
      advice = residual_notes(fit, scores)
    )
  )
}

summarise_responses <- function(fit, hyperparameters) {
  scores <- map_functions(fit, function(view, k) {
    rows <- active_rows(view$rows)
    left_out <- leave_one_out(view, rows)
    explained <- explained_shares(view, left_out, rows)
    scores <- held_out_scores(score_rows(view, left_out, rows))
    c(
      rows = rows$count,
      noise_sd = noise_level(view),
      explained = explained[[1]],
      left_out = explained[[2]],
      scores[c("rmse", "coverage")]
    )
  })
  list(
    coefficients = coefficient_table(fit, 0.95),
    responses = do.call(rbind, scores),
    correlations = response_correlations(fit, hyperparameters)
  )
}

readable_coefficients <- function(table) {
  if (NROW(table) > 0) {
    table[, c("df", "statistic")] <- round(
      table[, c("df", "statistic")],
      rep(1:2, each = nrow(table))
    )
    table[, "p"] <- signif(table[, "p"], 2)
  }
  table
}

print_scores <- function(scores) {
  labels <- c(
    rmse = "RMSE",
    log_density = "log density",
    crps = "CRPS",
    coverage = "95% coverage",
    brier = "Brier score",
    accuracy = "accuracy"
  )
  cat("\n")
  print_fields(c(
    `Leave-one-out` = toString(paste(labels[names(scores)], number(scores, 3))[!is.na(scores)])
  ))
}

#' @export
print.woodbury_summary <- function(x, ...) {
  cat(x$title, "\n\n", sep = "")
  explained <- if (!is.null(x$explained)) {
    sprintf(
      "%.1f%% of the variance in sample, %.1f%% left out",
      100 * x$explained[1],
      100 * x$explained[2]
    )
  }
  print_fields(
    c(x$header, `Effective df` = if (!is.null(x$edf)) number(x$edf, 3), Explained = explained),
    10
  )
  print_table("Responses, with leave-one-out scores", x$responses, 12, 3)
  for (name in names(x$correlations)[vapply(x$correlations, nrow, 0L) <= 8]) {
    print_table(paste("Correlations in", name), round(x$correlations[[name]], 2), 8)
  }
  print_table("Inputs, and the effect of each with 95% limits", x$inputs, 20, 3)
  print_table("Terms", x$terms, 20, 3)
  print_table(
    "Coefficients, with 95% limits",
    readable_coefficients(without_intercept(x$coefficients, x$hides_intercept)),
    30
  )
  print_table("Coefficients of the parameters", readable_coefficients(x$parameters), 30)
  print_table("Cut points, with 95% limits", x$cut_points, 30)
  print_table("Loadings", x$loadings, 20)
  print_table("Dimensions", x$relevance, 20, 3)
  if (!is.null(x$shares)) {
    print_table(
      "Share of variance",
      matrix(
        round(c(x$shares, cumsum(x$shares)), 3),
        ncol = 2,
        dimnames = list(colnames(x$loadings), c("share", "cumulative"))
      ),
      20
    )
  }
  print_table(
    paste0("Hyperparameters", if (!is.null(x$coefficients)) ", with 95% limits"),
    readable_hyperparameters(x$hyperparameters),
    30
  )
  writeLines(strwrap(x$linear_notes, getOption("width")))
  if (!is.null(x$leave_one_out)) {
    print_scores(x$leave_one_out)
  }
  if (!is.null(x$outliers)) {
    cat("\n")
    print_fields(c(
      `Rows taken for outliers` = if (length(x$outliers) > 0) toString(x$outliers) else "none"
    ))
  }
  print_trouble(x$trouble)
  invisible(x)
}
