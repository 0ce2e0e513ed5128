# The size of anova()'s tests in each cell of the grammar. Few of run.R's terms are absent, so here
# every job has one, and nothing else is measured. Jobs of over MOST_ROWS are left out.
# Usage: Rscript tools/study/sizes.R [FIRST_SEED=1] [JOBS=1000] [MOST_ROWS=20000]
numbers <- replace(c(1, 1000, 20000), seq_along(commandArgs(TRUE)), as.numeric(commandArgs(TRUE)))
if (length(numbers) > 3 || !isTRUE(all(numbers >= 1))) {
  stop("give the first seed, a number of jobs, and the most rows")
}
library(woodbury)
source("tools/study/load.R")
load_study()
options(woodbury.threads = 1)

seeds <- Filter(function(seed) draw_rows(seed) <= numbers[3], numbers[1] - 1 + seq_len(numbers[2]))
results <- parallel::mclapply(seeds, function(seed) {
  job <- draw_job(seed, has_null = TRUE)
  found <- attempt(function() null_test_coverage(job, fit_job(job)), Inf)
  c(
    job[c("seed", "rows", "family", "design", "truth")],
    list(coverage = found$value, failure = found$failure)
  )
})
for (result in Filter(function(own) !is.null(own$failure), results)) {
  cat("Seed ", result$seed, " failed: ", result$failure, "\n", sep = "")
}
cells <- cell_coverage(results)
print_row("Cell", "Jobs", "Size, %", "Standard error")
print_row(rep("---", 4))
for (k in which(!startsWith(cells$cell, "strength"))) {
  size <- sprintf(if (cells$excess[k] > 0) "**%.1f**" else "%.1f", 100 - 100 * cells$share[k])
  print_row(cells$cell[k], cells$jobs[k], size, sprintf("%.1f", 100 * cells$error[k]))
}
