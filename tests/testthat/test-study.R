# A slice of the study, which is in the repository and not in the built package.

folder <- test_path("..", "..", "tools", "study")
skip_if_not(dir.exists(folder), "the study is not in the built package")
for (package in c("mgcv", "lme4", "glmmTMB", "survival")) {
  skip_if_not_installed(package)
}
withr::local_preserve_seed()
source(file.path(folder, "load.R"), local = TRUE)
study <- load_study(folder, new.env())

test_that("drawn functions have their kernels' covariances", {
  withr::local_seed(1)
  x <- c(0.1, 0.25, 0.6)
  covariance <- function(draw, times) tcrossprod(replicate(times, draw())) / times
  curves <- covariance(function() study$draw_curve(0.3)(x), 1000)
  expect_lt(max(abs(curves - dense_matern(x, x, 1, 0.3))), 0.12)
  cycles <- covariance(function() study$draw_cycle(0.8)(x), 1000)
  expect_lt(max(abs(cycles - dense_periodic(x, x, 1, 0.8, 1))), 0.12)
})

test_that("the sampler agrees with quadrature on a small mixed model", {
  job <- withr::with_envvar(c(STUDY_FAMILIES = "first", STUDY_TERMS = "first"), study$draw_job(986))
  expect_equal(c(job$family, job$terms[[1]]$kind, length(job$terms)), c("gaussian", "group", "1"))
  y <- job$data$y
  same <- function(x, z) outer(as.character(x$g1), as.character(z$g1), `==`)
  logs <- expand.grid(group = seq(-9, 5, 0.5), noise = seq(-2, 2, 0.1))
  each <- Map(
    function(group, noise) {
      covariance <- group^2 * same(job$data, job$data) + diag(noise^2, job$rows)
      dense_posterior(
        covariance,
        y,
        group^2 * same(job$new, job$data),
        diag(group^2, nrow(job$new))
      )
    },
    exp(logs$group),
    exp(logs$noise)
  )
  weights <- exp(sapply(each, `[[`, "evidence")) *
    dt((logs$group - log(sd(y))) / 1.5, 3) *
    dt(logs$noise - log(sd(y) / 4), 3)
  average <- function(of) c(sapply(each, of) %*% weights) / sum(weights)
  means <- average(function(own) own$mean)
  sds <- sqrt(average(function(own) own$mean^2 + diag(own$cov)) - means^2)
  sampled <- withr::with_seed(1, study$sample_job(job))
  expect_lt(max(abs(sampled$mean - means) / sds), 0.25)
  expect_close(sampled$sd / sds, rep(1, length(sds)), 0.12)
})

test_that("a slice of the study has no failure, no wild number and honest intervals", {
  seeds <- head(Filter(function(seed) study$draw_rows(seed) <= 150, 1:200), 40)
  results <- lapply(seeds, study$run_job, steps = 0)
  jobs <- study$job_table(results)
  expect_equal(jobs$failure[!is.na(jobs$failure)], logical())
  expect_lt(max(jobs$off_scale), 1)
  expect_lt(median(jobs$error_ratio, na.rm = TRUE), 1.05)
  coverage <- subset(study$cell_coverage(results), cell == "all" & !grepl("beyond|null", quantity))
  expect_setequal(
    coverage$quantity,
    grep("beyond|null", study$quantities, value = TRUE, invert = TRUE)
  )
  # Some quantities are in only a few of these jobs.
  expect_gt(min(coverage$share + 2 * coverage$error), 0.92)

  results[[2]]$failure <- "planted"
  results[[3]]$reach <- c(50, 0)
  report <- capture.output(study$print_report(results))
  expect_match(report, paste0("show.R ", seeds[2], "` planted"), all = FALSE)
  expect_match(report, paste0("show.R ", seeds[3], "` 50 times the range"), all = FALSE)
})

test_that("a run that hangs or crashes is a result", {
  skip_on_os("windows")
  expect_true(study$attempt(function() Sys.sleep(60), 0.1)$is_stopped)
  crash <- function() tools::pskill(Sys.getpid(), tools::SIGKILL)
  expect_equal(study$attempt(crash, 60)$failure, "R crashed")
})
