test_that("the current format version has saved fits", {
  expect_true(file.exists(test_path("fixtures", sprintf("format-%d.rds", format_version))))
})

for (path in dir(test_path("fixtures"), "^format", full.names = TRUE)) {
  test_that(paste("fits in", basename(path), "open whole"), {
    saved <- readRDS(path)
    for (name in names(saved$fits)) {
      fit <- saved$fits[[name]]
      expect_close(predict(fit, saved$new, se.fit = TRUE), saved$predictions[[name]], 1e-4)
      expect_close(logLik(fit), saved$evidence[[name]])
      expect_output(print(summary(fit)), "Noise SD")
      if (is_regression(fit)) expect_equal(nobs(add_observations(fit, cbind(saved$new, y = 1))), 36)
    }
  })
}
