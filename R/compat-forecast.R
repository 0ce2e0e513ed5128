# The forecast package's and ggplot2's ways with a forecast.

#' @rdname woodbury-forecast
#' @exportS3Method generics::accuracy
accuracy.woodbury_forecast <- function(object, x, ...) {
  past <- forecast_past(object, "object")
  if (missing(x)) {
    abort(
      "`x` must hold the values that were forecast. For the past, use `cross_validate(horizon = )`."
    )
  }
  if (!requireNamespace("forecast", quietly = TRUE)) {
    abort("`accuracy()` needs the package forecast.")
  }
  series <- as.character(object$series %||% rep("Test set", nrow(object)))
  observed <- observed_values(x, object)
  measure <- function(name) {
    own <- series == name
    is_own <- if (is.null(object$series)) TRUE else past$series == name
    frequency <- stats::frequency(x)
    history <- stats::ts(past$response[is_own][order(past$time[is_own])], frequency = frequency)
    ahead <- function(values) {
      stats::ts(values, stats::tsp(history)[2] + 1 / frequency, frequency = frequency)
    }
    made <- list(mean = ahead(object$fit[own]), x = history, fitted = history)
    generics::accuracy(structure(made, class = "forecast"), ahead(observed[own]), ...)["Test set", ]
  }
  do.call(rbind, lapply(stats::setNames(nm = unique(series)), measure))
}

# For each row of a forecast. A ts is matched by time, and its columns by name.
observed_values <- function(x, forecast) {
  check_rule(is.numeric(x), x, "x", "numbers or a `ts`")
  if (!stats::is.ts(x) || !is.numeric(forecast$time)) {
    check_rule(length(x) == nrow(forecast), x, "x", paste(counted(nrow(forecast), "number")))
    return(c(x))
  }
  steps <- (forecast$time - stats::tsp(x)[1]) * stats::frequency(x) + 1
  rows <- match(round(steps, 3), seq_len(NROW(x)))
  columns <- if (is.null(forecast$series)) 1 else match(forecast$series, colnames(x))
  values <- as.matrix(x)[cbind(rows, columns)]
  check_rule(!all(is.na(values)), x, "x", "a series with some of the times that were forecast")
  values
}

#' @rdname woodbury-forecast
#' @exportS3Method ggplot2::autoplot
autoplot.woodbury_forecast <- function(object, ...) {
  check_dots_empty("autoplot", ...)
  panels <- forecast_panels(object, "object")
  stacked <- function(read) {
    do.call(
      rbind,
      lapply(names(panels), function(name) {
        cbind(read(panels[[name]]), series = factor(name, names(panels)))
      })
    )
  }
  band <- function(k) {
    limits <- stacked(function(own) data.frame(time = own$ahead$time, own$bands[[k]]))
    ggplot2::geom_ribbon(mapping(ymin = "lwr", ymax = "upr"), limits, fill = fan_colours(panels)[k])
  }
  labels <- attr(object, "past")$labels
  ggplot2::ggplot(mapping = mapping(x = "time")) +
    lapply(seq_along(panels[[1]]$bands), band) +
    ggplot2::geom_line(
      mapping(y = "response"),
      stacked(function(own) own$past),
      colour = ink$point
    ) +
    ggplot2::geom_line(mapping(y = "fit"), stacked(function(own) own$ahead), colour = ink$line) +
    ggplot2::labs(x = labels[1], y = labels[2]) +
    if (length(panels) > 1) ggplot2::facet_wrap("series", scales = "free_y")
}
