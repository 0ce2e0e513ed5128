test_that("every format version has saved fits", {
  expect_true(all(file.exists(test_path("fixtures", sprintf("format-%d.rds", 1:format_version)))))
})

for (path in dir(test_path("fixtures"), "^format", full.names = TRUE)) {
  saved <- readRDS(path)
  for (name in names(saved$fits)) {
    test_that(paste(name, "in", basename(path), "opens whole"), {
      if (startsWith(name, "sf_")) {
        skip_if_not_installed("sf")
      }
      fit <- saved$fits[[name]]
      # Before format 4, the variance of an ordered class's probability was sampled.
      was_sampled <- name == "ordered" && fit$format_version < 4
      tolerance <- if (was_sampled) {
        2e-3
      } else if (is_regression(fit)) {
        1e-7
      } else {
        1e-4
      }
      expect_close(predict(fit, saved$new, se.fit = TRUE), saved$predictions[[name]], tolerance)
      expect_close(logLik(fit), saved$evidence[[name]])
      expect_output(print(summary(fit)), "Noise SD|Family")
      withr::local_pdf(NULL)
      expect_silent(plot(fit))
      if (is_regression(fit)) {
        grown <- add_observations(fit, transform(saved$new, y = 1))
        expect_equal(c(nobs(grown), grown$format_version), c(nobs(fit) + 4, format_version))
      }
      answers <- if (!is.null(saved$answers[[name]])) saved_answers(fit, saved$new)
      for (question in names(answers)) {
        # Format 1's leave-one-out under Vecchia kept the row in the coefficients, and its joint
        # covariance had a nugget.
        is_corrected <- name == "vecchia" && saved$fits[[name]]$format_version == 1
        # Before format 4, draws on nodes used the random stream in another order, and new rows got
        # other nodes.
        is_replanned <- fit$format_version < 4 && identical(fit$model$method$name, "nodes")
        if (is_corrected && question == "left_out" || is_replanned && question == "draws") {
          next
        }
        loose <- is_corrected && question %in% c("joint", "draws")
        is_other <- is_replanned && question == "grown" || was_sampled && question != "draws"
        tolerance <- max(1e-6, 1e-3 * loose, 1e-2 * is_other)
        expect_close(answers[[question]], saved$answers[[name]][[question]], tolerance)
      }
    })
  }
}
