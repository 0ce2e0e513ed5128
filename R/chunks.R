#' Data in pieces
#'
#' Stands for data too large for memory, as the `data` of [blr()], [ppca()] and [gpr()], on splines
#' or [inducing()] points. Each piece is read where it is processed and reduced to statistics that
#' merge without loss: for two pieces with means \eqn{m_1, m_2}, the centred sums of squares add as
#' \eqn{S_1 + S_2 + (m_1 - m_2)(m_1 - m_2)^\top n_1 n_2 / n}{S1 + S2 + (m1 - m2)(m1 - m2)' n1 n2 /
#' n}, here as triangular factors. The fit does not depend on how the rows were cut.
#'
#' The work runs wherever `future::plan()` says, or in this process if there is no plan. Workers
#' get this session's working directory, time zone and `na.action`, and what the formula's functions
#' take from the workspace. Pieces are
#' read more than once, so `read` must give the same rows each time: the first piece once for its
#' columns, then every piece once, with one more pass if there are factors and another for [gpr()].
#' Other [families] than the Gaussian start from a sample of 50,000 rows, and beyond that take a
#' pass for each step to the posterior: usually three to eight.
#'
#' Factor levels are united across pieces. `weights` and `subset` must be expressions of the
#' columns. Terms that depend on all rows, such as `poly(x, 2)` and `scale(x)`, are refused; write
#' their constants out, as in `poly(x, 2, raw = TRUE)`. The fit keeps no rows, so `fitted()`,
#' `residuals()` and [cross_validate()] are refused too.
#'
#' @param pieces A vector or list with an element for each piece, such as file names.
#' @param read A function from one of those to a data frame.
#' @return An object of class `woodbury_chunks`.
#' @references Chan, T. F., Golub, G. H. and LeVeque, R. J. (1983). Algorithms for computing the
#'   sample variance. *The American Statistician*, 37(3), 242--247.
#' @concept out-of-core
#' @concept big data
#' @examples
#' blr(Sepal.Length ~ ., data_chunks(split(iris, iris$Species)))
#' @export
data_chunks <- function(pieces, read = identity) {
  holds <- (is.atomic(pieces) || is.list(pieces)) && !is.data.frame(pieces) && length(pieces) > 0
  check_rule(holds, pieces, "pieces", "a vector or list with an element for each piece")
  check_rule(is.function(read), read, "read", "a function")
  structure(list(pieces = pieces, read = read), class = "woodbury_chunks")
}

is_chunks <- function(data) inherits(data, "woodbury_chunks")

#' @export
print.woodbury_chunks <- function(x, ...) {
  cat("Data in ", counted(length(x$pieces), "piece"), "\n", sep = "")
  invisible(x)
}

piece_label <- function(pieces, number) {
  piece <- pieces[[number]]
  name <- unique(c(
    names(pieces)[number],
    if (is.atomic(piece) && length(piece) == 1) as.character(piece)
  ))
  name <- name[nzchar(name)]
  paste0("Piece ", number, if (length(name) > 0) paste0(" (", toString(name), ")"))
}

# Reads some pieces in turn, and folds each one's `task$reduce(data, task)` into a total by
# `task$combine(total, part, task)`. A piece with nothing to add reduces to NULL.
fold_pieces <- function(pieces, labels, read, task) {
  saved <- options(woodbury.threads = task$threads)
  on.exit(options(saved))
  total <- NULL
  for (number in seq_along(pieces)) {
    part <- withCallingHandlers(
      reduce_piece(pieces[[number]], read, task),
      error = function(error) {
        abort(labels[number], " could not be used: ", conditionMessage(error))
      }
    )
    total <- combine_parts(total, part, task)
    progress_step(1 / length(pieces))
  }
  total
}

reduce_piece <- function(piece, read, task) {
  data <- read(piece)
  check_rule(is.list(data) || is.matrix(data), data, "read(piece)", "a data frame")
  data <- as.data.frame(data)
  if (nrow(data) > 0) task$reduce(data, task)
}

combine_parts <- function(total, part, task) {
  if (is.null(total) || is.null(part)) total %||% part else task$combine(total, part, task)
}

# Folds the pieces `numbers`, with no more results waiting than there are workers.
fold_chunks <- function(chunks, task, numbers = seq_along(chunks$pieces)) {
  piece_labels <- function(run) vapply(run, piece_label, "", pieces = chunks$pieces)
  task$threads <- thread_count()
  if (!has_plan()) {
    return(fold_pieces(chunks$pieces[numbers], piece_labels(numbers), chunks$read, task))
  }
  workers <- min(future::nbrOfWorkers(), 100)
  if (workers > 1) {
    task$threads <- 1L
  }
  runs <- split(
    numbers,
    ceiling(seq_along(numbers) * min(4 * workers, length(numbers)) / length(numbers))
  )
  total <- NULL
  waiting <- list()
  for (k in seq_len(length(runs) + workers)) {
    if (k > workers) {
      total <- combine_parts(total, future::value(waiting[[1]]), task)
      waiting <- waiting[-1]
      progress_step(1 / length(runs))
    }
    if (k <= length(runs)) {
      waiting <- c(
        waiting,
        list(launch(chunks$pieces[runs[[k]]], piece_labels(runs[[k]]), chunks$read, task))
      )
    }
  }
  total
}
