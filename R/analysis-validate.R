#' Cross-validation
#'
#' Predicts held-out rows, and scores them. By default each row is left out in turn, in closed form:
#' with \eqn{Q} the precision of the response and \eqn{a = Qy}, row \eqn{i}'s residual is
#' \eqn{a_i / Q_{ii}}{a[i] / Q[i, i]} and its variance \eqn{1 / Q_{ii}}{1 / Q[i, i]}. Under
#' [vecchia()] each row is predicted from its nearest other rows instead.
#'
#' An [integrated][woodbury-integration] fit reweights its hyperparameters as if they had not seen
#' the held-out rows. In any other they have, which flatters a model with many of them unless you
#' `refit`. Bases such as `poly()` stay as they were in either case.
#'
#' Where [weights repeat their rows][families], as they do for a response of 0 and 1, the scores are
#' those of the data in long form: one copy of a row is left out at a time, a number of `folds`
#' deals out the copies in turn, and the result's `weight` says how many copies each of its rows
#' stands for.
#'
#' `summary()` gives the RMSE, the mean log density, the continuous ranked probability score (lower
#' is better) and the coverage of 95% intervals, beside those of a default [blr()] on the same
#' inputs. For classes it gives the log density, the Brier score (lower is better) and the share
#' that are predicted rightly. `difference` is the log density less the best model's, and `se` its
#' standard error, by groups if there are any. `plot()` shows calibration.
#'
#' @param fit A fit from [blr()] or [gpr()].
#' @param ... More fits to the same rows, to compare. If their responses are transformed
#'   differently, as `log(y)` and `y` are, all are scored on the original scale. For the methods,
#'   graphical parameters.
#' @param folds `NULL`, an integer (rows or groups are interleaved), or a list of `list(train,
#'   test)` row numbers of the data.
#' @param group A column name, or a vector with a value for each row: its groups are held out whole.
#' @param refit Logical: learn the hyperparameters again in each fold?
#' @param horizon `NULL`, or an integer for a fit to one time: each fold then forecasts so many
#'   times from those before them, and the last ends with the data. `folds` is five by default.
#' @param object,x The result of `cross_validate()`.
#' @return A data frame with a row for each held-out row and fit: `observed`, `mean`, `variance`,
#'   `log_density`, `fit`, `row`, `fold` and, for several, the `response`. Other [families] than the
#'   Gaussian have no CRPS, and add the randomised `quantile` of each row. Classes are `observed` as
#'   their numbers, and add the `predicted` class, its `chance`, whether it `is_right`, and the
#'   `brier` score. A row that alone determines a flat-prior coefficient has no leave-one-out
#'   prediction, and gets `NA` with a warning.
#' @references Gneiting, T. and Raftery, A. E. (2007). Strictly proper scoring rules, prediction,
#'   and estimation. *Journal of the American Statistical Association*, 102, 359--378.
#' @concept leave-one-out
#' @concept rolling origin
#' @concept proper scoring rule
#' @examples
#' constant <- gpr(dist ~ speed, cars)
#' changing <- gpr(dist ~ speed, cars, noise_sd = ~speed)
#' summary(cross_validate(constant, changing))
#'
#' # Rolling origins for a time series: forecast each decade from the years before it
#' nile <- data.frame(year = 1871:1970, flow = c(Nile))
#' held_out <- cross_validate(gpr(flow ~ year, nile), horizon = 10, refit = TRUE)
#' summary(held_out)
#' plot(held_out)
#' @export
cross_validate <- function(fit, ..., folds = NULL, group = NULL, refit = FALSE, horizon = NULL) {
  check_flag(refit, "refit")
  fits <- name_fits(list(fit, ...), as.list(substitute(list(fit, ...)))[-1])
  fit <- fits[[1]]
  rows <- common_rows(fits)
  groups <- find_groups(fit, rows, substitute(group), group, parent.frame())
  splits <- if (!is.null(horizon)) {
    check_rule(is.null(groups), groups, "group", "NULL with a `horizon`")
    rolling_folds(fit, folds, horizon)
  } else if (refit || !is.null(folds) || !is.null(groups)) {
    make_folds(rows, folds, groups, frequencies_of(fit, rows))
  }
  validate <- function(fit) {
    held_out_table(fit, splits, refit, !is.list(folds), attr(rows, "is_original"))
  }
  tables <- with_progress(lapply(fits, validate))
  if (length(unique(lapply(tables, names))) > 1) {
    tables <- lapply(tables, function(table) {
      replace(table, "quantile", list(stats::pnorm(normal_scores(table))))
    })
  }
  table <- do.call(
    rbind,
    unname(Map(
      function(table, name) cbind(table[1:4], fit = name, table[-(1:4)]),
      tables,
      names(fits)
    ))
  )
  if (anyNA(table$log_density)) {
    warn(
      "Row ",
      listing(unique(table$row[is.na(table$log_density)])),
      " alone determines a coefficient, so it cannot be predicted when left out."
    )
  }
  # Tiny folds can leave a linear model nothing to learn its noise from.
  baseline <- tryCatch(validate(linear_baseline(fit)), woodbury_error = function(error) NULL)
  structure(
    table,
    baseline = baseline,
    by_fold = !is.null(groups) || !is.null(horizon),
    class = c("woodbury_cv", "data.frame")
  )
}

name_fits <- function(fits, expressions) {
  names <- names(fits) %||% character(length(fits))
  for (k in seq_along(fits)) {
    if (!is_regression(fits[[k]]) && nzchar(names[k])) {
      abort("`cross_validate()` has no argument `", names[k], "`.")
    }
    fits[[k]] <- open_regression(fits[[k]], if (k == 1) "fit" else "...", takes_several = TRUE)
    if (!nzchar(names[k])) {
      names[k] <- if (is.name(expressions[[k]])) label_of(expressions[[k]]) else paste0("fit", k)
    }
  }
  stats::setNames(fits, make.unique(names))
}

common_rows <- function(fits) {
  rows <- lapply(fits, function(fit) active_rows(training_rows(fit, "`cross_validate()`")))
  responses <- Map(function(fit, rows) outcomes_of(fit$design, rows), fits, rows)
  differs <- !vapply(responses, identical, NA, responses[[1]])
  is_original <- any(differs)
  if (is_original) {
    originals <- Map(original_responses, fits, rows)
    is_same <- function(own) isTRUE(all.equal(own, originals[[1]], tolerance = 1e-10))
    differs <- !vapply(originals, is_same, NA)
  }
  frequencies <- Map(frequencies_of, fits, rows)
  differs <- differs | !vapply(frequencies, identical, NA, frequencies[[1]])
  if (any(differs)) {
    abort(
      "Fits to compare must have the same response and rows, each as often, but ",
      ticked(names(fits)[differs]),
      " differs from the first."
    )
  }
  if (length(unique(lapply(fits, function(fit) family_of(fit)$is_discrete))) > 1) {
    abort("Fits to compare must all give probabilities, as for counts, or all give densities.")
  }
  structure(rows[[1]], is_original = is_original)
}

# The predictive distribution of some complete rows' responses.
predictive_at <- function(fit, rows) {
  if (has_hazard(fit)) {
    return(cox_predictive(fit, rows, whole_target(fit)))
  }
  query <- list(rows = rows, link = FALSE, noise = predictive_noise(fit, rows))
  answer_query(fit, query, "variance", whole_target(fit))
}

held_out_table <- function(fit, splits, refit, in_row_order, is_original = FALSE) {
  rows <- active_rows(fit$rows)
  has_frequencies <- !is.null(frequencies_of(fit, rows))
  # Rows are left out one at a time if there is no `fold`.
  table_of <- function(fit, held, fold = NULL) {
    if (has_responses(fit)) {
      of_view <- function(view, k) table_of(view, response_rows(fit$design, held, k), fold)
      return(stack_responses(map_functions(fit, of_view)))
    }
    predictive <- if (is.null(fold)) {
      leave_one_out(fit, held)
    } else {
      predictive_at(fit, one_copy_of(fit, held))
    }
    table <- score_rows(fit, predictive, held, is_original)
    table$weight <- if (has_frequencies) held$weights
    row <- row_index(held)
    cbind(
      table[1:4],
      row,
      fold = rep_len(fold %||% match(row, row_index(rows)), held$count),
      table[-(1:4)]
    )
  }
  if (is.null(splits)) {
    return(table_of(fit, rows))
  }
  validate <- function(split, fold) {
    trained <- withCallingHandlers(
      refit_to(fit, split_rows(rows, split, "train"), refit),
      woodbury_error = function(error) {
        abort("Fold ", fold, " could not be fitted: ", conditionMessage(error))
      }
    )
    progress_step(1 / length(splits))
    table_of(trained, split_rows(rows, split, "test"), fold)
  }
  table <- do.call(rbind, unname(Map(validate, splits, seq_along(splits))))
  if (in_row_order) {
    table <- table[
      order(table$response %||% numeric(nrow(table)), match(table$row, row_index(rows))),
    ]
  }
  rownames(table) <- NULL
  table
}

# A default linear model on the fit's inputs, leaving out factors with very many levels.
linear_baseline <- function(fit) {
  design <- fit$design
  labels <- Filter(function(label) length(design$variables[[label]]$levels) <= 200, design$closed)
  terms <- stats::terms(stats::as.formula(call("~", join_sum(lapply(labels, as.name))), baseenv()))
  design$terms <- terms
  design$linear <- describe_linear(terms, design$variables, fit$rows)
  design$linear$intercept <- !has_hazard(fit)
  for (name in names(design$functions)) {
    design$functions[[name]] <- list(terms = terms, linear = design$linear)
  }
  settings <- list(
    prior = prior_normal(),
    solver = "auto",
    constants = fit$model$settings$constants
  )
  settings$integrate <- fit$model$settings$integrate
  noise <- new_noise(if (!has_noise(fit)) 1, list(), NULL, design$responses)
  new_part(learn_functions(design, active_rows(fit$rows), settings, noise), fit$rows, "blr", NULL)
}

tables_by_fit <- function(x) split(as.data.frame(x), factor(x$fit, unique(x$fit)))

#' @rdname cross_validate
#' @export
summary.woodbury_cv <- function(object, ...) {
  if (!is.null(object$response)) {
    baseline <- attr(object, "baseline")
    of_response <- function(name) {
      own <- object[object$response == name, names(object) != "response"]
      attributes(own)[c("baseline", "by_fold")] <- list(
        baseline[baseline$response == name, ],
        attr(object, "by_fold")
      )
      summary(own)
    }
    return(stack_responses(lapply(
      stats::setNames(nm = levels(droplevels(object$response))),
      of_response
    )))
  }
  tables <- tables_by_fit(object)
  key <- function(table) paste(table$fold, table$row)
  baseline <- attr(object, "baseline")
  if (!is.null(baseline)) {
    tables$`linear baseline` <- baseline[key(baseline) %in% key(object), ]
  }
  scores <- do.call(rbind, lapply(tables, held_out_scores))
  best <- tables[[which.max(scores[, "log_density"])]]
  differences <- vapply(
    tables,
    function(table) {
      gaps <- table$log_density - best$log_density[match(key(table), key(best))]
      known <- !is.na(gaps)
      mean_gap(
        gaps[known],
        table_weights(table)[known],
        if (isTRUE(attr(object, "by_fold"))) table$fold[known],
        table$row[known]
      )
    },
    numeric(2)
  )
  data.frame(fit = names(tables), scores, t(differences), row.names = NULL)
}

# The `difference` and its `se`. Whole `folds` are independent if they are given, or else each copy
# of each of the `rows`.
mean_gap <- function(gaps, weights, folds, rows) {
  difference <- stats::weighted.mean(gaps, weights)
  copies <- if (is.null(folds) && all(is_whole(weights))) weights else 1
  units <- folds %||% if (any(copies != 1)) seq_along(rows) else rows
  squares <- rowsum(weights * (gaps - difference) / sqrt(copies), units)^2
  count <- length(squares) + sum(copies - 1)
  c(difference = difference, se = sqrt(sum(squares) * count / (count - 1)) / sum(weights))
}

#' @rdname cross_validate
#' @export
plot.woodbury_cv <- function(x, ...) {
  tables <- tables_by_fit(x)
  colours <- level_colours(length(tables))
  if (is.null(x$brier) && is.null(x$response) && !all(is.na(x$mean))) {
    local_panels(2)
    range <- range(x$observed, x$mean, na.rm = TRUE)
    open_panel(
      range,
      range,
      list(xlab = "Predicted", ylab = "Observed", main = "Held-out rows"),
      ...
    )
    graphics::abline(0, 1, col = ink$frame)
    for (k in seq_along(tables)) {
      draw_points(tables[[k]]$mean, tables[[k]]$observed, colours[k])
    }
  }
  calibration <- draw_calibration(tables, colours, ...)
  if (length(tables) > 1) {
    graphics::legend("topleft", names(tables), col = colours, lwd = 2, bty = "n", cex = 0.85)
  }
  invisible(calibration)
}
