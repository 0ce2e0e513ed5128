#' Cross-validation
#'
#' Predicts held-out rows, and scores them. By default each row is left out in turn, in closed form:
#' with \eqn{Q} the precision of the response and \eqn{a = Qy}, row \eqn{i}'s residual is
#' \eqn{a_i / Q_{ii}}{a[i] / Q[i, i]} and its variance \eqn{1 / Q_{ii}}{1 / Q[i, i]}. Under
#' [vecchia()] each row is predicted from its nearest other rows instead.
#'
#' Without `refit` the hyperparameters have seen the held-out rows, which flatters a model with many
#' of them. Bases such as `poly()` stay as they were in either case.
#'
#' `summary()` gives the RMSE, the mean log density, the continuous ranked probability score (lower
#' is better) and the coverage of 95% intervals, beside those of a default [blr()] on the same
#' inputs. `difference` is the log density less the best model's, and `se` its standard error, by
#' groups if there are any. `plot()` shows calibration.
#'
#' @param fit A fit from [blr()] or [gpr()].
#' @param ... More fits to the same rows, to compare. For the methods, graphical parameters.
#' @param folds `NULL`, an integer (rows or groups are interleaved), or a list of `list(train,
#'   test)` row numbers of the data.
#' @param group A column name, or a vector with a value for each row: its groups are held out whole.
#' @param refit Logical: learn the hyperparameters again in each fold?
#' @param object,x The result of `cross_validate()`.
#' @return A data frame with a row for each held-out row and fit: `observed`, `mean`, `variance`,
#'   `log_density`, `fit`, `row` and `fold`. A row that alone determines a flat-prior coefficient
#'   has no leave-one-out prediction, and gets `NA` with a warning.
#' @references Gneiting, T. and Raftery, A. E. (2007). Strictly proper scoring rules, prediction,
#'   and estimation. *Journal of the American Statistical Association*, 102, 359--378.
#' @examples
#' constant <- gpr(dist ~ speed, cars)
#' changing <- gpr(dist ~ speed, cars, noise_sd = ~speed)
#' summary(cross_validate(constant, changing))
#'
#' # Rolling origins for a time series: forecast each decade from the years before it
#' nile <- data.frame(year = 1871:1970, flow = c(Nile))
#' origins <- lapply(seq(50, 90, 10), function(last) list(train = 1:last, test = last + 1:10))
#' held_out <- cross_validate(gpr(flow ~ year, nile), folds = origins, refit = TRUE)
#' summary(held_out)
#' plot(held_out)
#' @export
cross_validate <- function(fit, ..., folds = NULL, group = NULL, refit = FALSE) {
  check_flag(refit, "refit")
  fits <- name_fits(list(fit, ...), as.list(substitute(list(fit, ...)))[-1])
  rows <- common_rows(fits)
  groups <- find_groups(fit, rows, substitute(group), group, parent.frame())
  splits <- if (refit || !is.null(folds) || !is.null(groups)) make_folds(rows, folds, groups)
  validate <- function(fit) held_out_table(fit, splits, refit, in_row_order = !is.list(folds))
  tables <- with_progress(lapply(fits, validate))
  table <- do.call(
    rbind,
    unname(Map(
      function(table, name) cbind(table[1:4], fit = name, table[5:6]),
      tables,
      names(fits)
    ))
  )
  if (anyNA(table$mean)) {
    warn(
      "Row ",
      listing(unique(table$row[is.na(table$mean)])),
      " alone determines a coefficient, so it cannot be predicted when left out."
    )
  }
  # Tiny folds can leave a linear model nothing to learn its noise from.
  baseline <- tryCatch(validate(linear_baseline(fit)), woodbury_error = function(error) NULL)
  structure(
    table,
    baseline = baseline,
    by_fold = !is.null(groups),
    class = c("woodbury_cv", "data.frame")
  )
}

name_fits <- function(fits, expressions) {
  names <- names(fits) %||% character(length(fits))
  for (k in seq_along(fits)) {
    if (!is_regression(fits[[k]]) && nzchar(names[k])) {
      abort("`cross_validate()` has no argument `", names[k], "`.")
    }
    check_regression(fits[[k]], if (k == 1) "fit" else "...")
    if (!nzchar(names[k])) {
      names[k] <- if (is.name(expressions[[k]])) label_of(expressions[[k]]) else paste0("fit", k)
    }
  }
  stats::setNames(fits, make.unique(names))
}

common_rows <- function(fits) {
  rows <- lapply(fits, function(fit) active_rows(training_rows(fit, "`cross_validate()`")))
  responses <- Map(function(fit, rows) rows$values[[fit$design$response]], fits, rows)
  differs <- !vapply(responses, identical, NA, responses[[1]])
  if (any(differs)) {
    abort(
      "Fits to compare must have the same response and rows, but ",
      ticked(names(fits)[differs]),
      " differs from the first."
    )
  }
  rows[[1]]
}

held_out_table <- function(fit, splits, refit, in_row_order) {
  rows <- active_rows(fit$rows)
  observed <- rows$values[[fit$design$response]]
  if (is.null(splits)) {
    left_out <- leave_one_out(fit, rows)
    own <- seq_len(rows$count)
    held <- cbind(
      place = own,
      fold = own,
      mean = observed - left_out$residual,
      variance = left_out$variance
    )
  } else {
    held <- do.call(
      rbind,
      Map(
        function(split, fold) {
          trained <- withCallingHandlers(
            refit_to(fit, subset_rows(rows, seq_len(rows$count)[split$train]), refit),
            woodbury_error = function(error) {
              abort("Fold ", fold, " could not be fitted: ", conditionMessage(error))
            }
          )
          test <- subset_rows(rows, split$test)
          at <- posterior_of(trained, test, whole_target(fit), "variance")
          progress_step(1 / length(splits))
          cbind(
            place = split$test,
            fold = fold,
            mean = at$mean + offset_of(fit$design, test),
            variance = at$variance + noise_variances(trained$noise, test)
          )
        },
        splits,
        seq_along(splits)
      )
    )
    if (in_row_order) held <- held[order(held[, "place"]), , drop = FALSE]
  }
  held <- as.data.frame(held)
  data.frame(
    observed = observed[held$place],
    mean = held$mean,
    variance = held$variance,
    log_density = stats::dnorm(observed[held$place], held$mean, sqrt(held$variance), log = TRUE),
    row = row_index(rows)[held$place],
    fold = as.integer(held$fold)
  )
}

# A default linear model on the fit's inputs, leaving out factors with very many levels.
linear_baseline <- function(fit) {
  design <- fit$design
  labels <- Filter(function(label) length(design$variables[[label]]$levels) <= 200, design$closed)
  terms <- stats::terms(stats::as.formula(call("~", join_sum(lapply(labels, as.name))), baseenv()))
  design$linear <- describe_linear(terms, design$variables, fit$rows)
  settings <- list(prior = prior_normal(), solver = "auto")
  fields <- learn_blr(design, fit$rows, settings, new_noise(NULL, list(), NULL))
  structure(
    c(fields, list(design = design, rows = fit$rows)),
    class = c("woodbury_blr", "woodbury_fit")
  )
}

held_out_scores <- function(table) {
  sd <- sqrt(table$variance)
  z <- (table$observed - table$mean) / sd
  average <- function(values) mean(values, na.rm = TRUE)
  c(
    rmse = sqrt(average((z * sd)^2)),
    log_density = average(table$log_density),
    crps = average(sd * (z * (2 * stats::pnorm(z) - 1) + 2 * stats::dnorm(z) - 1 / sqrt(pi))),
    coverage = average(abs(z) < stats::qnorm(0.975))
  )
}

tables_by_fit <- function(x) split(as.data.frame(x), factor(x$fit, unique(x$fit)))

#' @rdname cross_validate
#' @export
summary.woodbury_cv <- function(object, ...) {
  tables <- tables_by_fit(object)
  key <- function(table) paste(table$fold, table$row)
  baseline <- attr(object, "baseline")
  if (!is.null(baseline)) {
    tables$`linear baseline` <- baseline[key(baseline) %in% key(object), ]
  }
  scores <- t(vapply(tables, held_out_scores, numeric(4)))
  best <- tables[[which.max(scores[, "log_density"])]]
  differences <- vapply(
    tables,
    function(table) {
      gaps <- table$log_density - best$log_density[match(key(table), key(best))]
      units <- (if (isTRUE(attr(object, "by_fold"))) table$fold else table$row)[!is.na(gaps)]
      gaps <- gaps[!is.na(gaps)]
      totals <- rowsum(gaps - mean(gaps), units)
      c(
        difference = mean(gaps),
        se = sqrt(sum(totals^2) * length(totals) / (length(totals) - 1)) / length(gaps)
      )
    },
    numeric(2)
  )
  data.frame(fit = names(tables), scores, t(differences), row.names = NULL)
}

#' @rdname cross_validate
#' @export
plot.woodbury_cv <- function(x, ...) {
  tables <- tables_by_fit(x)
  colours <- level_colours(length(tables))
  local_panels(2)
  range <- range(x$observed, x$mean, na.rm = TRUE)
  open_panel(range, range, list(xlab = "Predicted", ylab = "Observed", main = "Held-out rows"), ...)
  graphics::abline(0, 1, col = ink$frame)
  for (k in seq_along(tables)) {
    draw_points(tables[[k]]$mean, tables[[k]]$observed, colours[k])
  }
  calibration <- draw_calibration(tables, colours, ...)
  if (length(tables) > 1) {
    graphics::legend("topleft", names(tables), col = colours, lwd = 2, bty = "n", cex = 0.85)
  }
  invisible(calibration)
}
