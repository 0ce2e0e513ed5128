# The way into the C++ core, and the options that steer it.

thread_count <- function() {
  threads <- getOption("woodbury.threads") %||% getOption("Ncpus")
  if (is.null(threads)) 2L else min(check_count(threads, "options(woodbury.threads)"), 256L)
}

most_lanes <- function(vectorise) {
  if (identical(vectorise, FALSE)) {
    2L
  } else if (identical(vectorise, "AVX2")) {
    4L
  } else {
    8L
  }
}

# `names` are those of the linear columns, for a refusal's message.
core <- function(routine, ..., names = NULL) {
  settings <- list(
    threads = thread_count(),
    lanes = most_lanes(getOption("woodbury.vectorise")),
    progress = if (progress$active) progress_step
  )
  result <- withCallingHandlers(routine(settings, ...), `C++Error` = abort_core_error)
  if (inherits(result, "woodbury_refusal")) abort_refusal(result, names) else result
}

abort_core_error <- function(error) {
  if (inherits(error, "std::bad_alloc")) {
    abort("There is not enough free memory for this job.")
  }
  abort("The computation stopped, because ", conditionMessage(error), ".")
}

multiply <- function(left, right, transpose_left = FALSE, transpose_right = FALSE) {
  core(core_product, left, right, transpose_left, transpose_right)
}

outer_square <- function(root) multiply(root, root, transpose_right = TRUE)

# A matrix R with R R' = covariance, and a column for each unit of its rank.
semidefinite_root <- function(covariance) core(core_factorise, covariance, NULL)

# The same, with a rank that does not depend on the variables' units.
scaled_root <- function(covariance) {
  sds <- sqrt(pmax(diag(covariance), 0)) + 1e-150
  sds * semidefinite_root(covariance / outer(sds, sds))
}

# Numbers that look uniform but are a function of their arguments, so R's random stream stays put.
scrambled <- function(...) core(core_scramble_rows, cbind(...) + 0)

evenly_spaced <- function(count, most) {
  if (count <= most) seq_len(count) else as.integer(ceiling((seq_len(most) - 0.5) * count / most))
}

#' Threads, vector instructions and linear algebra in use
#'
#' @section Options:
#' * `woodbury.threads`: the number of threads. The default is `getOption("Ncpus")`, or else 2.
#'   Results do not depend on it.
#' * `woodbury.vectorise`: `"AVX2"` forgoes AVX-512, and `FALSE` forgoes both.
#' * `woodbury.memory_limit`: in GB. A job whose estimated need is larger is refused before it
#'   starts. The default is 80% of the memory that the process may use on Linux, and 16 elsewhere.
#' * `woodbury.progress`: `FALSE` hides the progress bar that long fits show in interactive
#'   sessions.
#'
#' @return A list of `threads`, `vector_instructions` (`"AVX-512"`, `"AVX2"`, `"NEON"` or
#'   `"portable"`), `linear_algebra` and `memory_limit` (GB).
#' @references Goto, K. and van de Geijn, R. (2008). Anatomy of high-performance matrix
#'   multiplication. *ACM Transactions on Mathematical Software*, 34(3).
#' @examples
#' woodbury_config()
#' @export
woodbury_config <- function() {
  structure(
    list(
      threads = thread_count(),
      vector_instructions = core(core_instruction_set),
      linear_algebra = "built in (blocked and threaded)",
      memory_limit = memory_limit()
    ),
    class = "woodbury_config"
  )
}

#' @export
print.woodbury_config <- function(x, ...) {
  print_fields(c(
    Threads = x$threads,
    `Vector instructions` = x$vector_instructions,
    `Linear algebra` = x$linear_algebra,
    `Memory limit` = paste(signif(x$memory_limit, 3), "GB")
  ))
  invisible(x)
}
