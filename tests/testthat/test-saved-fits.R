test_that("every format version has saved fits", {
  expect_true(all(file.exists(test_path("fixtures", sprintf("format-%d.rds", 1:format_version)))))
})

# The `usual` one, unless an answer has been corrected since. NA if it is no longer comparable.
saved_tolerance <- function(fit, question, usual) {
  method <- fit$model$method$name %||% ""
  changed <- if (fit$format_version == 1 && method == "vecchia") {
    # Its leave-one-out kept the row in the coefficients, and its joint covariance had a nugget.
    c(left_out = NA, joint = 1e-3, draws = 1e-3)
  } else if (fit$format_version < 4 && method == "nodes") {
    # Draws used the random stream in another order, and new rows got other nodes.
    c(draws = NA, grown = 1e-2)
  } else if (fit$format_version < 4 && identical(fit$model$family, "ordinal")) {
    # The variance of a class's probability was sampled.
    c(predictions = 2e-3, limits = 2e-3, grown = 2e-3)
  } else if (
    fit$format_version == 4 && isTRUE(fit$model$family %in% c("negbin", "gamma", "beta"))
  ) {
    # Draws left out the uncertainty about the family's own parameter.
    c(draws = 0.1)
  }
  if (question %in% names(changed)) changed[[question]] else usual
}

# Added rows once only reweighted a mixture, however far they moved it.
is_learnt_again <- function(fit, new) {
  is_integrated(fit) &&
    !identical(add_observations(fit, new)$model$covariance$values, fit$model$covariance$values)
}

for (path in dir(test_path("fixtures"), "^format", full.names = TRUE)) {
  saved <- readRDS(path)
  for (name in names(saved$fits)) {
    test_that(paste(name, "in", basename(path), "opens whole"), {
      if (startsWith(name, "sf_")) {
        skip_if_not_installed("sf")
      }
      fit <- saved$fits[[name]]
      tolerance <- saved_tolerance(fit, "predictions", if (is_regression(fit)) 1e-7 else 1e-4)
      expect_close(predict(fit, saved$new, se.fit = TRUE), saved$predictions[[name]], tolerance)
      expect_close(logLik(fit), saved$evidence[[name]])
      expect_output(print(summary(fit)), "Noise SD|Famil")
      withr::local_pdf(NULL)
      expect_silent(plot(fit))
      if (is_regression(fit)) {
        grown <- add_observations(fit, transform(saved$new, y = 1))
        expect_equal(c(nobs(grown), grown$format_version), c(nobs(fit) + 4, format_version))
      }
      answers <- if (!is.null(saved$answers[[name]])) saved_answers(fit, saved$new)
      if (any(fit$model$term_is_grouped, length(fit$model$covariance$layout$known) > 0)) {
        # Their limits had the rows' degrees of freedom.
        answers$coefficients <- answers$coefficients[1:2]
        saved$answers[[name]]$coefficients[[3]] <- NULL
      }
      if (!is.null(answers$grown) && is_learnt_again(fit, saved$new)) {
        answers$grown <- NULL
      }
      for (question in names(answers)) {
        tolerance <- saved_tolerance(fit, question, 1e-6)
        if (!is.na(tolerance)) {
          expect_close(answers[[question]], saved$answers[[name]][[question]], tolerance)
        }
      }
    })
  }
}
