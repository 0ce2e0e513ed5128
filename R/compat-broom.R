#' Use fits with other packages
#'
#' None of these packages is needed to install woodbury; each method appears when its package is
#' loaded.
#'
#' * **broom** or **generics**: `tidy()` gives the coefficients of a [blr()] fit, the
#'   hyperparameters of a [gpr()] fit, or the loadings of a latent variable model. `glance()` gives
#'   one row for the fit. `augment()` adds `.fitted` and `.resid`, or the positions as `.dim1` and
#'   so on. For **sf** data it gives an sf object.
#' * **ggplot2**: `autoplot()`, and `geom_smooth(method = gpr)` or `method = blr`, whose band is the
#'   function's.
#' * **emmeans**: `emmeans()`. The grid of a [gpr()] fit has the joint posterior of the function,
#'   with group terms and [k_group()] at zero. Make a numeric input a factor of the grid with `at`.
#' * **insight**, and through it **ggeffects**, **performance** and **modelsummary**. A table of a
#'   [gpr()] fit has its linear coefficients. `r2()` gives the share explained in sample and left
#'   out.
#' * **marginaleffects**: its standard errors come from the function's joint posterior at the rows
#'   that it asks for. Where that has a rank above 300, they are from 300 repeatable draws, and good
#'   to about 4%.
#' * **lmtest**: `coeftest()` and `coefci()` agree with `confint()`. `lrtest()` and `waldtest()`
#'   take fits with [prior_flat()]. Tests such as `bptest()` fit the formula again by least squares.
#' * **posterior**: `as_draws()` and its variants give independent draws of the coefficients or,
#'   for [gpr()] or with `newdata`, of the function's values `f[1]`, `f[2]` and so on.
#' * **loo**: `loo()` gives \eqn{\sum_i \log p(y_i \mid y_{-i})}{sum of log p(y[i] | y[-i])} in
#'   closed form, for `loo_compare()` and `loo_model_weights()`. It needs no Pareto diagnostics.
#' * **parsnip**: `linear_reg(engine = "woodbury")` fits [blr()], with numeric, `"conf_int"` and
#'   `"pred_int"` predictions. `poisson_reg()` does so for counts. `logistic_reg()`,
#'   `multinom_reg()` and `ordinal_reg()` classify. Give `prior`, `noise_sd` and `family` to
#'   `set_engine()`.
#'
#' @param x,object A fit.
#' @param conf.int,se_fit Logical: add limits, or standard errors?
#' @param exponentiate Logical: give the exponential of the coefficients and their limits?
#' @param conf.level A number: the intervals' probability.
#' @param effects A string, `"coefficients"` or `"hyperparameters"`, or `NULL` for the default.
#' @param data A data frame: the training data, to keep all its columns.
#' @param newdata A data frame of new rows.
#' @param interval A string: `"none"`, `"confidence"` or `"prediction"`.
#' @param scale A string: `"original"` [undoes a transformation][predict.woodbury_gpr] of the
#'   response.
#' @param colour A vector with a value for each row, for a latent variable model's map.
#' @param ndraws An integer: the number of draws.
#' @param seed `NULL`, or an integer seed for these draws alone.
#' @param ... For draws of the function, arguments of [simulate()][predict.woodbury_gpr] such as
#'   `terms`. Otherwise passed on by the other packages' generics, and not used.
#' @return A tibble (a data frame if tibble is not installed), a ggplot, a `draws_matrix` or a `loo`
#'   object.
#' @references Vehtari, A., Gelman, A. and Gabry, J. (2017). Practical Bayesian model evaluation
#'   using leave-one-out cross-validation and WAIC. *Statistics and Computing*, 27, 1413--1432.
#' @examplesIf requireNamespace("generics", quietly = TRUE)
#' fit <- blr(mpg ~ wt + hp, mtcars)
#' generics::tidy(fit, conf.int = TRUE)
#' generics::glance(fit)
#' generics::augment(fit, interval = "prediction")
#' @name woodbury-ecosystem
NULL

as_tidy <- function(frame) {
  rownames(frame) <- NULL
  if (requireNamespace("tibble", quietly = TRUE)) tibble::as_tibble(frame) else frame
}

#' @rdname woodbury-ecosystem
#' @exportS3Method generics::tidy
tidy.woodbury_fit <- function(
  x,
  conf.int = FALSE,
  conf.level = 0.95,
  effects = NULL,
  ...,
  exponentiate = FALSE
) {
  x <- open_fit(x, "x")
  default <- if (inherits(x, "woodbury_gpr")) "hyperparameters" else "coefficients"
  effects <- check_choice(effects %||% default, c("coefficients", "hyperparameters"), "effects")
  if (
    check_flag(exponentiate, "exponentiate") && !(is_regression(x) && effects == "coefficients")
  ) {
    abort("`exponentiate` applies only to a regression's `effects = \"coefficients\"`.")
  }
  if (effects == "hyperparameters") {
    table <- hyperparameter_limits(x, check_level(conf.level, "conf.level"))
  } else if (is_regression(x)) {
    table <- coefficient_table(x, check_level(conf.level, "conf.level"))
    if (exponentiate) {
      table[, colnames(table) != "sd"] <- exp(table[, colnames(table) != "sd"])
    }
    table <- data.frame(term = as.character(rownames(table)), table)
  } else {
    loadings <- stats::coef(x)
    return(as_tidy(data.frame(
      column = rownames(loadings),
      dimension = c(col(loadings)),
      value = c(loadings)
    )))
  }
  if (!check_flag(conf.int, "conf.int")) {
    table[c("lwr", "upr")] <- NULL
  }
  renamed <- c(sd = "std.error", lwr = "conf.low", upr = "conf.high")[names(table)]
  as_tidy(stats::setNames(table, ifelse(is.na(renamed), names(table), renamed)))
}

#' @rdname woodbury-ecosystem
#' @exportS3Method generics::glance
glance.woodbury_fit <- function(x, ...) {
  evidence <- stats::logLik(x)
  as_tidy(data.frame(
    sigma = if (has_responses(x)) NA_real_ else stats::sigma(x),
    df = attr(evidence, "df"),
    logLik = c(evidence),
    AIC = stats::AIC(evidence),
    BIC = stats::BIC(evidence),
    nobs = stats::nobs(x)
  ))
}

#' @rdname woodbury-ecosystem
#' @exportS3Method generics::augment
augment.woodbury_fit <- function(
  x,
  data = NULL,
  newdata = NULL,
  se_fit = FALSE,
  interval = c("none", "confidence", "prediction"),
  conf.level = 0.95,
  ...,
  scale = c("fitted", "original")
) {
  x <- open_fit(x, "x")
  frame <- as.data.frame(
    newdata %||%
      data %||%
      if (is_regression(x)) {
        stats::model.frame(x)
      } else {
        latent_matrix(x$design, training_rows(x, "`augment()`"))
      }
  )
  added <- if (is_regression(x)) {
    augment_regression(
      x,
      newdata,
      se_fit,
      interval,
      conf.level,
      check_choice(scale, c("fitted", "original"), "scale")
    )
  } else {
    positions <- stats::predict(x, newdata)
    stats::setNames(as.data.frame(positions), paste0(".", colnames(positions)))
  }
  if (is.null(newdata)) {
    # Line both up with the rows that were fitted, unless na.exclude() asked for all of them.
    padded <- inherits(x$rows$omitted, "exclude")
    if (padded && nrow(frame) != nrow(added)) {
      added <- added[-x$rows$omitted, , drop = FALSE]
    }
    if (nrow(frame) != nrow(added) && nrow(frame) == x$rows$given) {
      frame <- frame[row_index(x$rows), , drop = FALSE]
    }
    places <- which(!is.na(stats::napredict(x$rows$omitted, seq_len(x$rows$count))))
    holds <- nrow(frame) == nrow(added) &&
      (is.null(data) || has_fitted_rows(x, frame, if (nrow(frame) > x$rows$count) places else TRUE))
    check_rule(holds, data, "data", "the data that were fitted")
  }
  if (is.character(attr(frame, "row.names"))) {
    frame <- cbind(.rownames = rownames(frame), frame)
  }
  frame[names(added)] <- added
  attr(frame, "terms") <- NULL
  with_geometry(frame, x, newdata %||% data)
}

# An sf object if the data were one.
with_geometry <- function(frame, fit, given) {
  name <- if (is.null(given)) points_source(fit$design) else attr(given, "sf_column")
  if (is.null(name) || !requireNamespace("sf", quietly = TRUE)) {
    return(as_tidy(frame))
  }
  if (is.null(given)) {
    frame[[name]] <- as_geometry(source_columns(fit$rows, name)[[1]], fit$design$prototypes[[name]])
  }
  sf::st_as_sf(as_tidy(frame), sf_column_name = name)
}

augment_regression <- function(fit, newdata, se_fit, interval, level, scale) {
  interval <- check_choice(interval, c("none", "confidence", "prediction"), "interval")
  if (gives_chances(fit$model$family)) {
    chances <- stats::predict(fit, newdata)
    columns <- stats::setNames(as.data.frame(unname(chances)), paste0(".pred_", colnames(chances)))
    return(cbind(.fitted = unname(likeliest_class(fit$design, chances)), columns))
  }
  at <- stats::predict(
    fit,
    newdata,
    se.fit = TRUE,
    interval = interval,
    level = level,
    scale = scale
  )
  if (has_responses(fit)) {
    parts <- list(
      .fitted = at$fit,
      .lower = at$lwr,
      .upper = at$upr,
      .se.fit = if (check_flag(se_fit, "se_fit")) at$se.fit
    )
    parts$.resid <- if (is.null(newdata) && scale == "fitted") stats::residuals(fit)
    parts <- parts[lengths(parts) > 0]
    names <- outer(fit$design$responses, names(parts), function(response, part) {
      paste0(part, "_", response)
    })
    return(stats::setNames(as.data.frame(unname(do.call(cbind, parts))), names))
  }
  added <- stats::setNames(
    as.data.frame(unname(cbind(at$fit))),
    c(".fitted", ".lower", ".upper")[seq_len(NCOL(at$fit))]
  )
  if (check_flag(se_fit, "se_fit")) {
    added$.se.fit <- unname(at$se.fit)
  }
  response <- fit$design$response
  transform <- if (scale == "original") response_transform(fit)
  if (is.null(newdata)) {
    observed <- stats::naresid(fit$rows$omitted, fit$rows$values[[response]])
    added$.resid <- unname(undo(transform, observed) - added$.fitted)
  } else if (all(sources_of(fit$design, response) %in% names(newdata))) {
    rows <- replay_design(fit$design, newdata, response)
    known <- !(incomplete_rows(rows$values[response], rows) %||% logical(rows$count))
    observed <- read_response(fit$design, subset_rows(rows, known))$values[[response]]
    added$.resid <- undo(transform, fill_rows(c(observed), known)) - added$.fitted
  }
  added
}
