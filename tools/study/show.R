# Repeats one job of the study with no limit on its time, and prints all that was measured. To work
# on it in R: source("tools/study/load.R"); load_study(); job <- draw_job(SEED); fit_job(job)
# Usage: Rscript tools/study/show.R SEED
seed <- suppressWarnings(as.integer(commandArgs(TRUE)))
if (length(seed) != 1 || is.na(seed)) {
  stop("give the job's seed")
}
library(woodbury)
source("tools/study/load.R")
load_study()
warm_up()

result <- run_job(seed)
str(result[names(result) != "coverage"], give.head = FALSE, no.list = TRUE, nchar.max = 500)
print(result$coverage, digits = 2)
