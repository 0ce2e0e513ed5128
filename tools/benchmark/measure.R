# Measures one runner on one job, in a process of its own so that its peak memory is its own.
# Prints seconds, peak MB, the score and its name. run.R calls this.
# Usage: Rscript measure.R JOB RUNNER FOLDER SHARE THREADS
`%||%` <- function(value, fallback) if (is.null(value)) fallback else value
source("tools/benchmark/jobs.R")
arguments <- commandArgs(TRUE)
options(woodbury.threads = as.integer(arguments[5]))
best_of <- function(times, run) min(replicate(times, system.time(run())[["elapsed"]]))
set.seed(1)

if (arguments[1] == "algebra") {
  square <- tcrossprod(matrix(runif(1e5), 2000)) + diag(2000)
  other <- square + 1
  core <- asNamespace("woodbury")
  runs <- if (arguments[2] == "woodbury") {
    list(function() core$multiply(square, other), function() {
      core$core(core$core_cholesky, square, NULL)
    })
  } else {
    list(function() square %*% other, function() chol(square), function() chol2inv(chol(square)))
  }
  cat("\n", vapply(runs, best_of, 0, times = 5), "\n")
} else {
  job <- jobs[[arguments[1]]]
  data <- job$data(arguments[3], as.numeric(arguments[4]))
  if (!arguments[2] %in% c("lm", "prcomp")) {
    loadNamespace(arguments[2])
  }
  run <- function() job$runners[[arguments[2]]](data)
  seconds <- system.time(result <- run())[["elapsed"]]
  peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) /
    1024
  if (seconds < 1) {
    seconds <- min(seconds, best_of(2, run))
  }
  score <- job$score(data, result)
  cat("\n", seconds, peak, score, gsub(" ", "_", names(score)), "\n")
}
