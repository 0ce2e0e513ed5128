# Measures one runner on one job, in a process of its own so that its peak memory is its own.
# run.R calls this, and reads the list that it saves in FILE.
# Usage: Rscript measure.R FILE JOB RUNNER FOLDER SHARE THREADS
source("tools/benchmark/jobs.R")
arguments <- as.list(commandArgs(TRUE))
names(arguments) <- c("file", "job", "runner", "folder", "share", "threads")
options(woodbury.threads = as.integer(arguments$threads))
set.seed(1)

report <- function(found) saveRDS(found, arguments$file)

best_of <- function(times, run) min(replicate(times, system.time(run())[["elapsed"]]))

peak_megabytes <- function() {
  as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
}

measure_algebra <- function(runner) {
  square <- tcrossprod(matrix(runif(1e5), 2000)) + diag(2000)
  other <- square + 1
  inside <- asNamespace("woodbury")
  runs <- if (runner == "woodbury") {
    list(
      product = function() inside$multiply(square, other),
      cholesky = function() inside$semidefinite_root(square)
    )
  } else {
    list(
      product = function() square %*% other,
      cholesky = function() chol(square),
      floor = function() chol2inv(chol(square))
    )
  }
  lapply(runs, best_of, times = 7)
}

measure_job <- function(job, runner) {
  data <- job$data(arguments$folder, as.numeric(arguments$share))
  run <- job$runners[[runner]](data)
  # Saved at each stage, so that a run that is stopped still shows how far it got.
  report(list(started = Sys.time()))
  found <- list(seconds = system.time(result <- run())[["elapsed"]], megabytes = peak_megabytes())
  found$score <- job$score(data, result)
  report(found)
  if (found$seconds < 10) {
    found$seconds <- min(found$seconds, best_of(2, run))
    report(found)
  }
}

if (arguments$job == "algebra") {
  report(measure_algebra(arguments$runner))
} else {
  loadNamespace(runner_package(arguments$runner))
  measure_job(jobs[[arguments$job]], arguments$runner)
}
