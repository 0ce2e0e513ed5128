#' Forecasts
#'
#' `forecast()`, the generic of the generics and forecast packages, predicts the times after the
#' last of a fit whose one input is a time. `plot()` draws a fan of the 50%, 80% and `level`
#' intervals.
#'
#' The times go on as the data's do: on the same days of the week, on the same day of the month or
#' its last (moved off a weekend if theirs are), on a month's second Tuesday or the like, and at the
#' same hours of the local clock. Holidays are not known. Times with no such rhythm go on at their
#' median spacing.
#'
#' `gpr()` on a [ts] alone fits [k_auto()] to its times, with its frequency for a period. For a
#' series whose swings grow with its level, fit the logarithm. `cross_validate(fit, horizon = )`
#' scores forecasts from rolling origins.
#'
#' @param object A fit from [gpr()] or [blr()].
#' @param h An integer: the number of times to forecast.
#' @param level A number: the prediction interval's probability, or that as a percentage.
#' @param x The result of `forecast()`.
#' @param ... For `plot()`, graphical parameters. Otherwise it must be empty.
#' @return A data frame of `time`, `fit`, `lwr` and `upr`.
#' @references Corani, G., Benavoli, A. and Zaffalon, M. (2021). Time series forecasting with
#'   Gaussian processes needs priors. *Machine Learning and Knowledge Discovery in Databases*,
#'   103--117.
#' @examplesIf requireNamespace("generics", quietly = TRUE)
#' fit <- gpr(log(AirPassengers))
#' formula(fit)
#' plot(generics::forecast(fit, h = 24))
#' @name woodbury-forecast
NULL

# The `name` of a fit's one input, and its `values` in the active rows.
time_input <- function(fit, purpose) {
  rows <- active_rows(training_rows(fit, purpose))
  name <- sources_of(fit$design, input_labels(fit$design))
  values <- if (length(name) == 1) source_columns(rows, name)[[1]]
  if (is.null(values) || !column_type(values) %in% numeric_types || NCOL(values) > 1) {
    abort(
      purpose,
      " needs a fit whose one input is a time, but this has ",
      if (length(name) > 0) ticked(name) else "none",
      "."
    )
  }
  list(name = name, values = values)
}

#' @rdname woodbury-forecast
#' @exportS3Method generics::forecast
forecast.woodbury_fit <- function(object, h = 10, level = 0.95, ...) {
  check_dots_empty("forecast", ...)
  object <- open_regression(object, "object")
  level <- check_level(if (is_numbers(level) && all(level > 1)) level / 100 else level)
  if (gives_chances(object$model$family)) {
    abort("Classes have no interval to forecast. Use `predict()` at the times that you want.")
  }
  time <- time_input(object, "`forecast()`")
  check_memory(
    50 * check_count(h, "h"),
    paste("A forecast of", counted(h, "time")),
    "Use a smaller `h`"
  )
  times <- continue_times(time$values, h)
  query <- new_query(object, stats::setNames(list(times), time$name), list(noisy = TRUE))
  predictive <- answer_query(object, query, "variance")
  levels <- c(level, Filter(function(inner) inner < level, c(0.8, 0.5)))
  fan <- lapply(levels, predictive_limits, predictive = predictive, noisy = TRUE)
  structure(
    data.frame(time = times, fit = predictive_mean(predictive), fan[[1]]),
    past = list(
      time = time$values,
      response = training_response(object),
      labels = c(time$name, object$design$response)
    ),
    fan = c(list(time = times), list(bands = fan[-1])),
    class = c("woodbury_forecast", "data.frame")
  )
}

#' @rdname woodbury-forecast
#' @export
plot.woodbury_forecast <- function(x, ...) {
  past <- attr(x, "past")
  fan <- attr(x, "fan")
  if (is.null(past) || is.null(x$upr)) {
    abort("`x` must be a forecast with all its columns.")
  }
  shown <- utils::tail(order(past$time), max(200, 8 * nrow(x)))
  labels <- list(xlab = past$labels[1], ylab = past$labels[2])
  open_panel(c(past$time[shown], x$time), c(past$response[shown], x$lwr, x$upr), labels, ...)
  inner <- lapply(fan$bands, function(band) band[match(x$time, fan$time), , drop = FALSE])
  colours <- grDevices::colorRampPalette(c(ink$outer, ink$inner))(3)
  bands <- c(list(cbind(x$lwr, x$upr)), inner)
  for (k in seq_along(bands)) {
    draw_band(x$time, bands[[k]][, 1], bands[[k]][, 2], colours[k])
  }
  graphics::lines(past$time[shown], past$response[shown], col = ink$point)
  graphics::lines(x$time, x$fit, col = ink$line, lwd = 2, type = if (nrow(x) > 1) "l" else "p")
  invisible(x)
}

# A ts as a formula and its data.
series_form <- function(series, label) {
  check_rule(NCOL(series) == 1, series, "x", "one series")
  data <- data.frame(time = c(stats::time(series)))
  response <- if (is.name(label) && label != "time") as.character(label) else "y"
  data[[response]] <- c(series)
  kernel <- k_auto("time", period = if (stats::frequency(series) > 1) 1)
  kernel$is_series <- TRUE
  list(
    data = data,
    formula = stats::as.formula(call("~", as.name(response), quote(time)), baseenv()),
    kernel = kernel,
    matrix_columns = list(width = 1L, labels = "time")
  )
}

# Each fold trains on the rows up to an origin, and tests on the next `horizon` times.
rolling_folds <- function(fit, folds, horizon) {
  horizon <- check_count(horizon, "horizon")
  times <- as_numbers(time_input(fit, "`horizon`")$values)
  steps <- match(times, sort(unique(times)))
  # The first fold trains on at least a third of the times.
  most <- floor(2 * max(steps) / 3 / horizon)
  check_rule(
    most >= 1,
    horizon,
    "horizon",
    paste("at most two thirds of the", counted(max(steps), "time"))
  )
  count <- if (is.null(folds)) min(most, 5) else check_count(folds, "folds")
  check_rule(
    count * horizon < max(steps) - 1,
    folds,
    "folds",
    "few enough to leave rows to train on"
  )
  lapply(max(steps) - horizon * (count:1), function(origin) {
    list(train = which(steps <= origin), test = which(steps > origin & steps <= origin + horizon))
  })
}
