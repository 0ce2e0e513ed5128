#' Test the terms of a fit
#'
#' `anova()` of one fit, and `drop1()`, have a row for each linear, kernel and group term. No test
#' depends on the contrasts or on which level is first. `anova()` of several fits compares their
#' evidence, which needs the same rows. Fits from [blr()] with [prior_flat()] and no group terms get
#' the tables of [lm()] or [glm()] instead, in which `anova()` is sequential.
#'
#' @section Linear terms:
#' Each is tested given all the others but the interactions that contain it (type II), by how far
#' its posterior lies from zero. Nothing is refitted. Beside group terms, `by` or [k_known()], the
#' denominator's degrees of freedom are Satterthwaite's, as are those of `summary()`, `confint()`
#' and emmeans. Under other families they come from the Gaussian sites.
#'
#' With `integrate = FALSE` the tests are those of restricted maximum likelihood. An
#' [integrated][woodbury-integration] fit's posterior SD already includes the uncertainty about the
#' variances, which the degrees of freedom would count again. So its squared statistics are
#' multiplied by up to \eqn{\exp(2 / \mathrm{df})}{exp(2 / df)}, and are a little more than the
#' estimate over its SD. emmeans cannot do that, and is cautious where the groups are few.
#'
#' @section Kernel and group terms:
#' `Df` is the term's effective degrees of freedom: its share of the trace of the hat matrix.
#'
#' A smooth term has a score test that it is zero, with the other terms' hyperparameters held. It
#' combines tests for shapes from a line to about a hundred turns, so that its size does not depend
#' on the smoothness that was learnt. `F value` is that of the shape nearest the fitted one.
#'
#' A group term, and a kernel too rough for 150 points to stand for, is tested by the evidence that
#' is lost when the fit is made again without it. That ratio is shown as the `F value` that would
#' give it in a balanced analysis of variance, where the test is exact. A term whose SD is best at 0
#' has an F of 0 and a p of 1.
#'
#' A test that cannot be made is `NA`, and the heading says why.
#'
#' @param object A fit from [blr()] or [gpr()].
#' @param scope A character vector or a formula: the terms to test. By default, all.
#' @param test A string. Only the tables of [lm()] and [glm()] have any but `"F"`.
#' @param ... More fits for `anova()` and, under a flat prior, the arguments of [anova.lm()] or
#'   [drop1()].
#' @return An `anova` table. For one fit its columns are `Df`, `Den Df`, `F value` and `Pr(>F)`.
#' @references
#' Satterthwaite, F. E. (1946). An approximate distribution of estimates of variance components.
#' *Biometrics Bulletin*, 2(6), 110--114.
#'
#' Lin, X. (1997). Variance component testing in generalised linear models with random effects.
#' *Biometrika*, 84(2), 309--326.
#' @concept Satterthwaite degrees of freedom
#' @concept effective degrees of freedom
#' @concept likelihood ratio test
#' @concept analysis of variance
#' @examples
#' anova(gpr(uptake ~ Type * Treatment + k_matern(conc) + (1 | Plant), CO2))
#' anova(blr(breaks ~ wool * tension, warpbreaks, prior_flat()))
#' @name woodbury-tests
NULL

# Whether the fit's estimates and tests are those of lm() or glm().
equals_classical <- function(fit) {
  is_classical(fit) &&
    has_classical_twin(fit) &&
    is.null(fit$design$power) &&
    # Under these links, glm() often finds no start of its own.
    !isTRUE(family_of(fit)$core$link %in% c("identity", "log")) &&
    (noise_is_estimated(fit$noise) || !has_noise(fit)) &&
    is.null(noise_labels(fit$noise))
}

#' @rdname woodbury-tests
#' @export
anova.woodbury_fit <- function(object, ...) {
  given <- list(object, ...)
  is_fit <- !nzchar(names(given) %||% character(length(given))) | vapply(given, is_regression, NA)
  fits <- lapply(unname(given[is_fit]), open_regression, "...")
  if (all(vapply(fits, equals_classical, NA))) {
    return(do.call(stats::anova, c(lapply(fits, as_classical), given[!is_fit])))
  }
  if (!all(is_fit)) {
    abort("`anova()` has no argument ", ticked(names(given)[!is_fit]), " for these fits.")
  }
  if (length(fits) > 1) compare_evidence(fits) else test_terms(fits[[1]], tested_labels(fits[[1]]))
}

#' @rdname woodbury-tests
#' @export
drop1.woodbury_fit <- function(object, scope = NULL, test = "F", ...) {
  object <- open_regression(object, "object")
  if (equals_classical(object)) {
    return(do.call(
      stats::drop1,
      c(list(as_classical(object)), scope = list(scope)[!is.null(scope)], list(test = test, ...))
    ))
  }
  check_dots_empty("drop1", ...)
  check_choice(test, "F", "test")
  if (is_formula(scope)) {
    parts <- split_sum(right_side(scope))$parts
    scope <- if (!"." %in% labels_of(parts)) {
      unlist(lapply(parts, labels_of_term, environment(scope)))
    }
  }
  labels <- tested_labels(object)
  is_chosen <- match_terms(object, scope %||% labels, "scope", labels)
  test_terms(object, labels[labels %in% c(term_labels(object)[is_chosen], scope %||% labels)])
}

labels_of_term <- function(part, env) {
  if (has_kernel(part)) {
    return(term_names(evaluate_kernel(part, env)))
  }
  attr(stats::terms(stats::as.formula(call("~", part))), "term.labels")
}

new_anova <- function(table, ...) {
  structure(table, heading = c(...), class = c("anova", "data.frame"))
}

compare_evidence <- function(fits) {
  responses <- lapply(fits, function(fit) {
    c(fit$model$count, if (!is.null(fit$rows)) sort(training_response(fit)))
  })
  if (!all(vapply(responses, function(own) isTRUE(all.equal(own, responses[[1]])), NA))) {
    abort(
      "`anova()` needs fits to the same response and rows, but these have ",
      listing(vapply(
        fits,
        function(fit) paste0(counted(fit$model$count, "row"), " of `", fit$design$response, "`"),
        ""
      )),
      ". Leave out the same rows with `subset`, or use `cross_validate()`."
    )
  }
  warn_if_unlike(fits)
  evidence <- lapply(fits, stats::logLik)
  logs <- vapply(evidence, c, 0)
  formulas <- vapply(fits, function(fit) deparse1(stats::formula(fit)), "")
  table <- data.frame(
    Df = vapply(evidence, attr, 0, "df"),
    logLik = logs,
    Change = c(NA, diff(logs))
  )
  title <- "Log evidence, and the number of hyperparameters\n"
  if (all(vapply(fits, is_maximised, NA))) {
    title <- "Likelihood ratio tests, for fits that are nested\n"
    added <- c(NA, diff(table$Df))
    table$`Pr(>Chi)` <- stats::pchisq(
      2 * sign(added) * table$Change,
      replace(abs(added), added == 0, NA),
      lower.tail = FALSE
    )
  }
  new_anova(table, title, paste0("Model ", seq_along(fits), ": ", formulas, collapse = "\n"))
}

# The terms of a family's parameters follow the main ones, each after its parameter's name.
tested_labels <- function(fit) {
  others <- lapply(names(fit$design$functions), function(name) {
    paste0(name, ": ", term_labels(for_parameter(fit, name)), recycle0 = TRUE)
  })
  c(term_labels(fit), unlist(others))
}

# A term of several classes is tested in all of them at once, and a kernel term on the part.
#' @export
term_tests.woodbury_joint <- function(fit, labels) {
  form <- form_of(fit)
  part <- form$parts[[1]]
  if (is.null(fit$rows)) {
    part$rows <- NULL
  } else if (!is.null(part$model$site_shifts)) {
    # Its evidence is compared with that of fits which have none.
    part <- refit_part(part, part$rows, "hold")
  }
  views <- c(list(fit), predictor_views(fit)[-1])
  each <- lapply(seq_along(views), function(k) {
    prefix <- if (k > 1) paste0(names(views)[k], ": ") else ""
    chosen <- function(own) which(paste0(prefix, own, recycle0 = TRUE) %in% labels)
    places <- which(form$stack$term_owner == k)[chosen(views[[k]]$model$covariance$terms)]
    c(
      test_linear_terms(views[[k]], chosen(views[[k]]$design$linear$labels)),
      test_kernel_terms(part, places)
    )
  })
  do.call(c, each)
}

term_tests <- function(fit, labels) UseMethod("term_tests", held_as(fit))

#' @export
term_tests.default <- function(fit, labels) {
  c(
    test_linear_terms(fit, which(fit$design$linear$labels %in% labels)),
    test_kernel_terms(fit, which(fit$model$covariance$terms %in% labels))
  )
}

test_terms <- function(fit, labels) {
  check_fitted_together(fit)
  if (length(labels) == 0) {
    abort("`anova()` of one fit tests its terms, but this has none. Give it two fits.")
  }
  tests <- term_tests(fit, labels)
  column <- function(name) vapply(tests, function(test) as.double(test[[name]]), 0)
  table <- data.frame(
    lapply(c("df", "den", "statistic", "p"), column),
    row.names = make.unique(labels)
  )
  reasons <- unlist(Map(
    function(test, label) sprintf("`%s` has no test: %s.", label, test$reason),
    tests,
    labels
  ))
  new_anova(
    stats::setNames(table, c("Df", "Den Df", "F value", "Pr(>F)")),
    "Each term, given the others that do not contain it\n",
    paste("Response:", fit$design$response),
    reasons
  )
}

test_kernel_terms <- function(fit, terms) {
  obstacle <- if (is.null(fit$rows)) {
    "a fit to `data_chunks()` does not keep its rows"
  } else if (is_held_at_zero(fit$noise)) {
    "there is no noise to test it against"
  }
  if (length(terms) == 0 || !is.null(obstacle)) {
    return(rep(list(no_test(NA, obstacle)), length(terms)))
  }
  working <- central_model(fit)
  freedoms <- term_freedoms(fit)
  # Cut points set no scale.
  learns_scale <- learns_likelihood(fit) && !gives_probabilities(fit$model$family)
  den <- if (learns_scale) max(fit$noise$freedom - sum(freedoms), 1) else Inf
  inputs <- test_inputs(working)
  references <- lapply(terms, function(term) {
    profiles <- vapply(term_leaves(working$model$covariance, term), `[[`, "", "profile")
    is_effects <- all(profiles %in% c("same", "known", "linear")) && any(profiles != "linear")
    if (!is_effects) reference_prior(working, term, inputs)
  })
  is_scored <- vapply(references, function(own) isTRUE(own$is_spanned), NA)
  parts <- if (any(is_scored)) {
    conditioned_at(working, do.call(cbind, lapply(references[is_scored], `[[`, "values")))
  }
  lapply(seq_along(terms), function(k) {
    if (!is_scored[k]) {
      return(test_variance(fit, working, terms[k], freedoms[terms[k]], den))
    }
    directions <- term_directions(parts[[sum(is_scored[1:k])]], terms[k], references[[k]], inputs)
    test_directions(directions, freedoms[terms[k]], den)
  })
}
