#' Choose the number of latent dimensions
#'
#' Scores each `ndim` by the mean of \eqn{\log p(y_{ij} \mid \mathrm{other\ cells})}{log p(y[i, j] |
#' other cells)} over held-out cells; higher is better. The rows are split into `folds` interleaved
#' groups. The model is fitted without each group in turn, and then predicts each fifth of that
#' group's cells from the rest of their rows. Every observed cell is scored once. [ppca()] gets
#' `integrate = FALSE` unless you say otherwise, since integration switches spare dimensions off.
#'
#' @param x A numeric matrix or a data frame. For the plot, the result of `choose_ndim()`.
#' @param ndim An integer vector of candidates. Those that the data's rank rules out are dropped,
#'   with a warning if they were asked for.
#' @param model A function: [ppca()], [dual_ppca()] or [gplvm()].
#' @param folds An integer: the number of fits for each candidate.
#' @param ... More arguments for `model`, such as `scale. = TRUE`, or for the plot.
#' @return A data frame of `ndim`, `score` and its standard error `se`, with a `plot()` method.
#' @inherit ppca references
#' @examples
#' choice <- choose_ndim(mtcars, ndim = 1:6, scale. = TRUE)
#' choice
#' plot(choice)
#' @export
choose_ndim <- function(x, ndim = 1:8, model = ppca, folds = 5, ...) {
  check_rule(is_counts(ndim), ndim, "ndim", "whole numbers of at least 1")
  check_rule(is.function(model), model, "model", "ppca, dual_ppca or gplvm")
  check_rule(!is_formula(x), x, "x", "a numeric matrix or a data frame")
  if (!is_plain_family(list(...)[["family"]])) {
    abort("`choose_ndim()` scores normal columns. With a `family`, give the model `ndim = NULL`.")
  }
  made <- read_latent(as_dense(x), NULL, list())
  values <- latent_matrix(made$design, made$rows)
  values <- values[rowSums(!is.na(values)) > 0, , drop = FALSE]
  colnames(values) <- make.unique(colnames(values))
  folds <- min(check_count(folds, "folds", 2), nrow(values))
  fold <- (seq_len(nrow(values)) - 1) %% folds
  most <- min(ncol(values), sum(fold > 0) - 1) - 1
  if (all(ndim > most)) {
    abort_rank(min(ndim), 1, paste("at most", most + 1))
  }
  # Every fit might repeat a warning, so they are gathered into one.
  notes <- if (any(ndim > most) && !missing(ndim)) {
    paste0(
      "`ndim` must be below the rank of the data, so ",
      listing(ndim[ndim > most]),
      " was left out."
    )
  }
  troubled <- integer()
  first <- NULL
  ndim <- as.integer(unique(ndim[ndim <= most]))
  if (identical(model, ppca) && !"integrate" %in% ...names()) {
    model <- function(...) ppca(..., integrate = FALSE)
  }
  scores <- with_progress(vapply(
    ndim,
    function(size) {
      densities <- values
      for (held in split(seq_len(nrow(values)), fold)) {
        fit <- withCallingHandlers(
          model(values[-held, , drop = FALSE], ndim = size, ...),
          woodbury_warning = function(warning) {
            if (length(troubled) == 0) {
              first <<- conditionMessage(warning)
            }
            troubled <<- c(troubled, size)
            invokeRestart("muffleWarning")
          }
        )
        densities[held, ] <- cell_densities(fit, values[held, , drop = FALSE], held)
        progress_step(1 / (folds * length(ndim)))
      }
      # Cells of one row are not independent, so the standard error goes by rows.
      score <- mean(densities, na.rm = TRUE)
      c(score, sqrt(sum(rowSums(densities - score, na.rm = TRUE)^2)) / sum(!is.na(densities)))
    },
    numeric(2)
  ))
  if (length(troubled) > 0) {
    notes <- c(
      notes,
      paste0("Fits with `ndim` ", listing(unique(troubled)), " warned, the first thus: ", first)
    )
  }
  if (length(notes) > 0) {
    warn(paste(notes, collapse = " "))
  }
  structure(
    data.frame(ndim = ndim, score = scores[1, ], se = scores[2, ]),
    class = c("woodbury_ndim", "data.frame")
  )
}

# The log density of each cell, given the cells of its row that are not hidden with it.
cell_densities <- function(fit, values, rows) {
  # Each row is shuffled and dealt out in turn, so that it always keeps some cells.
  keys <- matrix(scrambled(rows[row(values)], c(col(values))), nrow(values))
  turn <- t(apply(keys, 1, rank, ties.method = "first")) %% 5
  densities <- values
  for (hidden in split(seq_along(turn), turn)) {
    filled <- suppressWarnings(
      stats::predict(fit, replace(values, hidden, NA), type = "imputed", se.fit = TRUE),
      "woodbury_warning"
    )
    densities[hidden] <- stats::dnorm(
      values[hidden],
      filled$fit[hidden],
      filled$se.fit[hidden],
      log = TRUE
    )
  }
  densities
}

#' @rdname choose_ndim
#' @export
plot.woodbury_ndim <- function(x, ...) {
  open_panel(
    x$ndim,
    c(x$score - x$se, x$score + x$se),
    list(xlab = "Latent dimensions", ylab = "Held-out log density a cell", xaxt = "n"),
    ...
  )
  graphics::axis(1, x$ndim, col = NA, col.ticks = ink$frame)
  graphics::segments(x$ndim, x$score - x$se, y1 = x$score + x$se, col = ink$inner, lwd = 3)
  graphics::lines(x$ndim, x$score, col = ink$line)
  graphics::points(
    x$ndim,
    x$score,
    pch = 21,
    col = ink$line,
    bg = ifelse(x$score == max(x$score), ink$line, "white"),
    cex = 1.3
  )
  invisible(x)
}
