#' Forecasts
#'
#' `forecast()`, the generic of the generics and forecast packages, predicts the times after a fit's
#' last. `plot()` and `ggplot2::autoplot()` draw the result as a fan, and `forecast::accuracy()`
#' scores it against what happened.
#'
#' A fit's time is its date or, failing that, the number that its kernel reads. Where times repeat,
#' the groups that tell their rows apart are its series, as in `k_auto(date, by = shop)`. Any other
#' input is a regressor, whose future values go in `newdata`. For sums over series or over periods,
#' give those rows to [predict()][predict.woodbury_gpr] with `combine`.
#'
#' The times go on as the data's do: on the same days of the week, on the same day of the month or
#' its last (moved off a weekend if theirs are), on a month's second Tuesday or the like, and at the
#' same hours of the local clock. Holidays are not known. Times with no such rhythm go on at their
#' median spacing.
#'
#' `cross_validate(fit, horizon = )` scores forecasts from rolling origins.
#'
#' @section A ts alone:
#' `gpr()` on a [ts] fits [k_auto()] to its times, with its frequency for a period, or the periods
#' that an `msts` names. If it is positive and its swings grow with its level, it gets
#' [family_box_cox()], at the power from 0 to 1 under which its changes are steadiest; `family =
#' gaussian()` prevents that. An `msts` whose cycles nest, as days do in weeks, gets a smooth trend,
#' steady longer cycles and a level that drifts for each step of the shortest, in time that is
#' linear in the rows.
#'
#' The columns of an `mts` become the levels of `series`. Each has a level, a noise and a curve of
#' its own, beside a curve that they share. If the columns' SDs differ by over a factor of 2, both
#' curves are in units of those.
#'
#' @param object A fit from [gpr()] or [blr()]. For `accuracy()` and `autoplot()`, a forecast.
#' @param h An integer: the number of times to forecast, unless `newdata` sets it.
#' @param level Numbers: each prediction interval's probability, or that as a percentage.
#' @param newdata A data frame of the regressors' future values, with a row for each time. With a
#'   column that names the series, it has each series' rows in turn. It may give the times too.
#' @param scale A string: `"original"` undoes a transformed response.
#' @param x For `plot()`, a forecast. For `accuracy()`, what happened: a `ts`, or a number for each
#'   of the forecast's rows.
#' @param ... For `plot()`, graphical parameters, and for `accuracy()` those of the forecast
#'   package. Otherwise it must be empty.
#' @return A data frame of `time`, `fit`, `lwr` and `upr`, after `series` if there are several. With
#'   several levels the limits are `lwr_80`, `upr_80` and so on.
#' @references Corani, G., Benavoli, A. and Zaffalon, M. (2021). Time series forecasting with
#'   Gaussian processes needs priors. *Machine Learning and Knowledge Discovery in Databases*,
#'   103--117.
#' @concept time series
#' @concept Kalman filter
#' @concept state-space model
#' @concept structural time series
#' @concept seasonality
#' @examplesIf requireNamespace("generics", quietly = TRUE)
#' fit <- gpr(AirPassengers)
#' formula(fit)
#' plot(generics::forecast(fit, h = 24))
#'
#' # A regressor
#' belts <- data.frame(Seatbelts, year = c(time(Seatbelts)))
#' fit <- gpr(drivers ~ law + k_auto(year), belts)
#' generics::forecast(fit, newdata = data.frame(law = rep(1, 3)), level = c(80, 95))
#' @name woodbury-forecast
NULL

#' @rdname woodbury-forecast
#' @exportS3Method generics::forecast
forecast.woodbury_fit <- function(
  object,
  h = 10,
  level = 0.95,
  newdata = NULL,
  scale = c("fitted", "original"),
  ...
) {
  check_dots_empty("forecast", ...)
  object <- open_regression(object, "object")
  check_rule(is_numbers(level) && !anyDuplicated(level), level, "level", "distinct numbers")
  level <- vapply(if (all(level > 1)) level / 100 else level, check_level, 0)
  if (gives_probabilities(object$model$family)) {
    abort("Classes have no interval to forecast. Use `predict()` at the times that you want.")
  }
  h <- if (is.null(newdata) || !missing(h)) check_count(h, "h")
  if (!is.null(newdata)) {
    newdata <- as.data.frame(check_data(newdata, "newdata"), optional = TRUE)
    check_rule(nrow(newdata) > 0, newdata, "newdata", "a data frame with some rows")
  }
  time <- time_input(object, "`forecast()`", names(newdata))
  series <- find_series(object, time)
  future <- future_rows(time, series, h, newdata)
  query <- new_query(object, future, list(noisy = TRUE, scale = scale))
  if (!all(query$known)) {
    abort("The terms have no value in row ", listing(which(!query$known)), " of the forecast.")
  }
  predictive <- answer_query(object, query, "variance")
  shown <- if (length(level) > 1) {
    level
  } else {
    c(level, Filter(function(own) own < level, c(0.8, 0.5)))
  }
  fan <- lapply(shown, predictive_limits, predictive = predictive, noisy = TRUE)
  limits <- do.call(cbind, fan[seq_along(level)])
  if (length(level) > 1) {
    colnames(limits) <- paste0(colnames(limits), "_", rep(100 * level, each = 2))
  }
  table <- data.frame(time = future[[time$name]], fit = predictive_mean(predictive), limits)
  past <- list(
    time = time$values,
    response = undo(query$transform, training_response(object)),
    labels = c(time$name, response_label(object, list(scale = scale[1])))
  )
  if (!is.null(series$names)) {
    names <- series_labels(future[series$names])
    past$series <- series_labels(time$columns[series$names])
    table <- cbind(series = factor(names, unique(names)), table)
  }
  structure(
    table,
    past = past,
    fan = list(keys = paste(table$series, table$time), bands = fan[order(-shown)]),
    class = c("woodbury_forecast", "data.frame")
  )
}

forecast_past <- function(x, name) {
  if (is.null(attr(x, "past")) || is.null(x$time) || is.null(x$fit)) {
    abort("`", name, "` must be a forecast with all its columns.")
  }
  attr(x, "past")
}

# For each of the first few series, its recent `past`, what is `ahead`, and its `bands`, widest
# first.
forecast_panels <- function(x, name) {
  most_panels <- 12
  past <- forecast_past(x, name)
  fan <- attr(x, "fan")
  series <- as.character(x$series %||% rep("one", nrow(x)))
  lapply(stats::setNames(nm = utils::head(unique(series), most_panels)), function(name) {
    own <- x[series == name, ]
    before <- if (is.null(past$series)) seq_along(past$time) else which(past$series == name)
    before <- utils::tail(before[order(past$time[before])], max(200, 8 * nrow(own)))
    places <- match(paste(own$series, own$time), fan$keys)
    list(
      past = data.frame(time = past$time[before], response = past$response[before]),
      ahead = data.frame(time = own$time, fit = own$fit),
      bands = lapply(fan$bands, take_rows, places)
    )
  })
}

fan_colours <- function(panels) {
  grDevices::colorRampPalette(c(ink$outer, ink$inner))(max(length(panels[[1]]$bands), 3))
}

#' @rdname woodbury-forecast
#' @export
plot.woodbury_forecast <- function(x, ...) {
  panels <- forecast_panels(x, "x")
  labels <- attr(x, "past")$labels
  if (length(panels) > 1) {
    local_panels(length(panels))
  }
  for (k in seq_along(panels)) {
    own <- panels[[k]]
    open_panel(
      c(own$past$time, own$ahead$time),
      c(own$past$response, own$bands[[1]]),
      list(xlab = labels[1], ylab = if (length(panels) > 1) names(panels)[k] else labels[2]),
      ...
    )
    for (j in seq_along(own$bands)) {
      draw_band(own$ahead$time, own$bands[[j]][, 1], own$bands[[j]][, 2], fan_colours(panels)[j])
    }
    graphics::lines(own$past$time, own$past$response, col = ink$point)
    type <- if (nrow(own$ahead) > 1) "l" else "p"
    graphics::lines(own$ahead$time, own$ahead$fit, col = ink$line, lwd = 2, type = type)
  }
  invisible(x)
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
