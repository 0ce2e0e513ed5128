# Draws a job from each seed, fits it beside its peer, and prints the worst jobs and a table. Each
# result is kept in FOLDER, so a run that is stopped goes on from there; empty it after a change.
# STUDY_FAMILIES or STUDY_TERMS in the environment, as "first" or "further", keeps to that set.
# Usage: Rscript tools/study/run.R [FIRST_SEED=1] [JOBS=300] [FOLDER=study-results] [SECONDS=10]
arguments <- c(first = "1", jobs = "300", folder = "study-results", limit = "10")
arguments <- as.list(replace(arguments, seq_along(commandArgs(TRUE)), commandArgs(TRUE)))
numbers <- suppressWarnings(vapply(arguments[c("first", "jobs", "limit")], as.numeric, 0))
if (length(arguments) > 4 || !isTRUE(all(numbers >= 1))) {
  stop("give the first seed, a number of jobs, a folder, and the seconds that a fit may take")
}

source("tools/install.R")
install_missing(c("lme4", "glmmTMB", "mgcv", "survival"))
library(woodbury)
source("tools/study/load.R")
load_study()
warm_up()

dir.create(arguments$folder, showWarnings = FALSE, recursive = TRUE)
seeds <- as.integer(numbers[["first"]] - 1 + seq_len(numbers[["jobs"]]))
files <- file.path(arguments$folder, paste0(seeds, ".rds"))
for (k in which(!file.exists(files))) {
  message(sprintf("Job %d of %d, seed %d", k, length(seeds), seeds[k]))
  # A file that is there is whole.
  unfinished <- file.path(arguments$folder, "unfinished")
  saveRDS(run_job(seeds[k], numbers[["limit"]]), unfinished)
  file.rename(unfinished, files[k])
}
print_report(lapply(files, readRDS))
