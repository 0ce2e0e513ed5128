# Draws a latent model's job from each seed, and prints how often its held-out cells are covered.
# Usage: Rscript tools/study/run-latent.R [FIRST_SEED=1] [JOBS=700]
arguments <- as.integer(replace(c(1, 700), seq_along(commandArgs(TRUE)), commandArgs(TRUE)))
library(woodbury)
source("tools/study/load.R")
load_study()
results <- lapply(arguments[1] - 1 + seq_len(arguments[2]), function(seed) {
  tryCatch(measure_latent_job(seed), error = function(error) {
    message("Seed ", seed, " failed: ", conditionMessage(error))
  })
})
print_latent_report(do.call(rbind, results))
quit(status = as.integer(any(lengths(results) == 0)))
