#' How much each input matters
#'
#' Sobol indices of the posterior mean \eqn{f}, with the inputs drawn independently from their
#' training values. The first-order share \eqn{\mathrm{Var}(E[f \mid x_j]) /
#' \mathrm{Var}(f)}{Var(E[f | x_j]) / Var(f)} is what an input explains alone, and the total share
#' adds its interactions. Length scales are a poor guide to this, since a strong but nearly linear
#' input has a long one.
#'
#' Strongly correlated inputs are combined here in ways that the data never showed. The shares come
#' from a fixed quasi-random sample, and are good to about 0.01.
#'
#' @param fit A fit from [blr()] or [gpr()].
#' @param draws An integer: the size of that sample. Each input costs this many predictions.
#' @return A data frame of `input`, `first_order` and `total`.
#' @references Saltelli, A. and others (2010). Variance based sensitivity analysis of model output.
#'   *Computer Physics Communications*, 181(2), 259--270.
#' @concept sensitivity analysis
#' @concept variable importance
#' @examples
#' variance_shares(gpr(Ozone ~ Solar.R + Wind + Temp, na.omit(airquality)))
#' @export
variance_shares <- function(fit, draws = 4096) {
  fit <- open_regression(fit)
  draws <- check_count(draws, "draws", 16)
  training_rows(fit, "`variance_shares()`")
  columns <- training_inputs(fit)
  slots <- input_slots(columns)
  count <- length(slots$source)
  if (count > 500) {
    abort(
      "`variance_shares()` takes at most 500 inputs, not ",
      count,
      ". Look at `confint()` instead."
    )
  }
  check_memory(6 * as.double(draws) * count, "This sample", "Lower `draws`")
  points <- even_points(draws, 2 * count)
  sorted <- lapply(seq_len(count), function(j) sort(slot_values(columns, slots, j)))
  sample_of <- function(j, shift) {
    values <- sorted[[j]]
    values[floor(length(values) * points[, j + shift]) + 1]
  }
  set_slot <- function(data, j, shift) {
    name <- slots$source[j]
    if (is.matrix(data[[name]])) {
      data[[name]][, slots$column[j]] <- sample_of(j, shift)
    } else {
      data[[name]] <- sample_of(j, shift)
    }
    data
  }
  base <- lapply(columns, take_rows, rep(1, draws))
  first <- Reduce(function(data, j) set_slot(data, j, 0), seq_len(count), base)
  second <- Reduce(function(data, j) set_slot(data, j, count), seq_len(count), base)
  check_one_function(fit)
  type <- if (gives_probabilities(fit$model$family)) "link" else "response"
  mean_at <- function(data) unname(stats::predict(fit, data, type = type))
  shares <- matrix(0, 2, count)
  if (count > 0) {
    at_first <- mean_at(first)
    at_second <- mean_at(second)
    variance <- max(stats::var(c(at_first, at_second)), 1e-300)
    shares <- vapply(
      seq_len(count),
      function(j) {
        change <- mean_at(set_slot(first, j, count)) - at_first
        c(stats::cov(at_second, change), mean(change^2) / 2) / variance
      },
      numeric(2)
    )
  }
  total <- pmin(shares[2, ], 1)
  data.frame(input = slots$name, first_order = pmin(pmax(shares[1, ], 0), total), total = total)
}

# The columns that new data would need, with their values in the active training rows.
training_inputs <- function(fit) {
  rows <- active_rows(fit$rows %||% fit$design$sample)
  columns <- source_columns(rows, sources_of(fit$design, input_labels(fit$design)))
  gathered <- fit$design$variables[[gathered_label]]
  if (is.null(gathered)) {
    columns
  } else {
    c(
      as_input_frame(columns[[gathered_label]], make.unique(column_names(gathered))),
      columns[names(columns) != gathered_label]
    )
  }
}

# The single inputs among some columns, of which a matrix has several.
input_slots <- function(columns) {
  widths <- vapply(columns, NCOL, 0L)
  names <- Map(
    function(column, name) column_names(list(width = NCOL(column), names = colnames(column)), name),
    columns,
    names(columns)
  )
  list(
    source = rep(names(columns), widths),
    column = sequence(widths),
    name = as.character(unlist(names))
  )
}

slot_values <- function(columns, slots, j) {
  column <- columns[[slots$source[j]]]
  if (is.matrix(column)) column[, slots$column[j]] else column
}
