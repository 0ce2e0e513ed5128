# broom's glance() and augment().

#' @rdname woodbury-ecosystem
#' @exportS3Method generics::glance
glance.woodbury_fit <- function(x, ...) {
  evidence <- stats::logLik(x)
  as_tidy(data.frame(
    sigma = if (has_responses(x) || length(stats::sigma(x)) > 1) NA_real_ else stats::sigma(x),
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
  scale = c("fitted", "original"),
  type.predict = "response",
  type.residuals = NULL,
  re.form = NULL
) {
  check_dots_empty("augment", ...)
  x <- open_fit(x, "x")
  asked <- list(
    se_fit = check_flag(se_fit, "se_fit"),
    interval = check_choice(interval, c("none", "confidence", "prediction"), "interval"),
    level = conf.level,
    scale = check_choice(scale, c("fitted", "original"), "scale"),
    type.predict = check_choice(
      type.predict,
      c("response", "link", "class", "probs"),
      "type.predict"
    ),
    type.residuals = type.residuals,
    re.form = re.form
  )
  if (!is_regression(x) || gives_probabilities(x$model$family) && asked$type.predict != "link") {
    harmless <- list(se_fit = FALSE, interval = "none", scale = "fitted", type.residuals = NULL)
    check_not_asked("augment", asked, harmless, "Use `predict()`.")
  }
  frame <- as.data.frame(
    newdata %||%
      data %||%
      if (is_regression(x)) {
        stats::model.frame(x)
      } else {
        latent_frame(x$design, training_rows(x, "`augment()`"))
      }
  )
  added <- if (is_regression(x)) {
    augment_regression(x, newdata, asked)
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

augment_regression <- function(fit, newdata, asked) {
  exclude <- excluded_terms(fit, asked)
  is_link <- asked$type.predict == "link" && !has_identity_link(fit)
  if (gives_probabilities(fit$model$family) && !is_link) {
    probabilities <- stats::predict(fit, newdata, exclude = exclude)
    columns <- stats::setNames(
      as.data.frame(unname(probabilities)),
      paste0(".pred_", colnames(probabilities))
    )
    return(cbind(.fitted = unname(likeliest_class(fit$design, probabilities)), columns))
  }
  check_not_asked(
    "augment",
    asked,
    list(type.predict = c("response", if (!has_classes(fit)) "link"))
  )
  scale <- asked$scale
  at <- stats::predict(
    fit,
    newdata,
    type = if (is_link) "link" else "response",
    se.fit = TRUE,
    interval = asked$interval,
    level = asked$level,
    exclude = exclude,
    scale = scale
  )
  # As for glm(), the residuals beside a link are the deviance's.
  kind <- asked$type.residuals %||% if (is_link) "deviance" else "response"
  is_plain <- is.null(newdata) && scale == "fitted" && length(exclude) == 0
  if (!is_plain) {
    check_not_asked(
      "augment",
      asked,
      list(type.residuals = "response"),
      "That is only for the fitted values."
    )
  }
  if (has_responses(fit)) {
    parts <- list(
      .fitted = at$fit,
      .lower = at$lwr,
      .upper = at$upr,
      .se.fit = if (asked$se_fit) at$se.fit
    )
    parts$.resid <- if (is_plain) stats::residuals(fit, kind)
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
  if (asked$se_fit) {
    added$.se.fit <- unname(at$se.fit)
  }
  response <- fit$design$response
  transform <- if (scale == "original") response_transform(fit)
  if (kind != "response" || is_link) {
    added$.resid <- if (is_plain) unname(stats::residuals(fit, kind))
  } else if (has_hazard(fit)) {
    added$.resid <- if (is_plain) unname(stats::residuals(fit))
  } else if (is.null(newdata)) {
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
