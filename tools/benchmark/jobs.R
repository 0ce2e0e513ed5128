# The benchmark's jobs. Each has `data(folder, share)`, where `share` scales the number of rows, a
# `score` of a result, and `runners`. A runner takes the data and returns the function to be timed.
source("tools/benchmark/data.R")

# All with a Matern 5/2 kernel, a length scale for each input, a constant mean and learnt noise.
# Each `predict` computes variances too.
exact_models <- list(
  woodbury = list(
    fit = function(x, y) woodbury::gpr(x, y, method = "exact"),
    predict = function(fit, new) predict(fit, new, se.fit = TRUE)$fit
  ),
  hetGP = list(
    fit = function(x, y) hetGP::mleHomGP(x, y, covtype = "Matern5_2"),
    predict = function(fit, new) predict(fit, new)$mean
  ),
  DiceKriging = list(
    fit = function(x, y) {
      DiceKriging::km(design = x, response = y, nugget.estim = TRUE, control = list(trace = FALSE))
    },
    predict = function(fit, new) DiceKriging::predict(fit, new, "UK", checkNames = FALSE)$mean
  ),
  gpboost = list(
    fit = function(x, y) {
      gpboost::fitGPModel(
        gp_coords = x,
        y = y,
        X = matrix(1, nrow(x)),
        cov_function = "matern_ard",
        cov_fct_shape = 2.5
      )
    },
    predict = function(fit, new) {
      predict(fit, gp_coords_pred = new, X_pred = matrix(1, nrow(new)), predict_var = TRUE)$mu
    }
  )
)

repeated <- function(times, run) {
  for (time in seq_len(times)) {
    result <- run()
  }
  result
}

exact_runners <- function(times) {
  lapply(exact_models, function(model) {
    function(data) {
      function() repeated(times, function() model$predict(model$fit(data$x, data$y), data$new))
    }
  })
}

one_row_runners <- lapply(exact_models, function(model) {
  function(data) {
    fit <- model$fit(data$x, data$y)
    predict_row <- function(row) model$predict(fit, data$new[row, , drop = FALSE])
    function() repeated(10, function() vapply(seq_len(nrow(data$new)), predict_row, 0))
  }
})

# GpGp gives means alone; its variances would take many conditional draws.
large_runners <- function(kernel, covariance) {
  list(
    woodbury = function(data) {
      function() {
        predict(woodbury::gpr(data$x, data$y, kernel = kernel()), data$new, se.fit = TRUE)$fit
      }
    },
    GpGp = function(data) {
      function() {
        fit <- GpGp::fit_model(data$y, data$x, covfun_name = covariance, silent = TRUE)
        GpGp::predictions(fit, data$new, matrix(1, nrow(data$new)))
      }
    }
  )
}

linear_runners <- function(times) {
  lapply(list(woodbury = function(...) woodbury::blr(...), lm = lm), function(fit) {
    function(data) function() repeated(times, function() coef(fit(y ~ ., data)))
  })
}

peer_forecaster <- function(name) {
  function(series, count) {
    ahead <- forecast::forecast(getExportedValue("forecast", name)(series), count, level = 95)
    cbind(c(ahead$mean), c(ahead$lower), c(ahead$upper))
  }
}

forecasters <- list(
  woodbury = function(series, count) {
    as.matrix(generics::forecast(woodbury::gpr(series), count)[-1])
  },
  ets = peer_forecaster("ets"),
  auto.arima = peer_forecaster("auto.arima")
)

ppca_runner <- function(data) function() woodbury::ppca(data$values, 10)

root_mean_square <- function(errors) c(RMSE = sqrt(mean(errors^2)))

test_error <- function(data, result) root_mean_square(data$truth - result)

coefficient_error <- function(data, result) {
  root_mean_square(result - c(0, 1, -1, numeric(length(result) - 3)))
}

signal_error <- function(data, fit) {
  estimate <- if (inherits(fit, "prcomp")) {
    sweep(tcrossprod(fit$x, fit$rotation), 2, fit$center, `+`)
  } else {
    fitted(fit)
  }
  root_mean_square(data$signal - estimate)
}

jobs <- list(
  `exact GP, 2000 by 8` = list(
    data = function(folder, share) {
      held_out(public_or(folder, "uci_kin8nm", arm(8192, 0.05)), 1:2000, 7001:8192, share)
    },
    score = test_error,
    runners = exact_runners(1)
  ),
  `10 exact GPs, 200 by 8` = list(
    data = small_data,
    score = test_error,
    runners = exact_runners(10)
  ),
  `2000 one-row predictions` = list(
    data = function(folder, share) {
      small_data(folder, share, test_share = 1)
    },
    score = test_error,
    runners = one_row_runners
  ),
  `spatial GP, 105,569 by 2` = list(
    data = function(folder, share) {
      data <- public_or(
        folder,
        "heaton_satellite",
        cbind(terrain(148309), test = rep(0:1, c(105569, 42740)))
      )
      places <- stats::setNames(data[1:3], c("lon", "lat", "y"))
      held_out(places, which(data$test == 0), which(data$test == 1), share)
    },
    score = test_error,
    runners = large_runners(
      function() woodbury::k_matern(nu = 1 / 2, ard = FALSE),
      "exponential_isotropic"
    )
  ),
  `large GP, 36,000 by 8` = list(
    data = function(folder, share) {
      held_out(public_or(folder, "kin40k", arm(40000, 0.01)), 1:36000, 36001:40000, share)
    },
    score = test_error,
    runners = large_runners(function() woodbury::k_matern(), "matern25_scaledim")
  ),
  `linear, 1e6 by 50` = list(
    data = function(folder, share) plane(1e6 * share, 50),
    score = coefficient_error,
    runners = linear_runners(1)
  ),
  `500 linear fits, 100 by 5` = list(
    data = function(folder, share) plane(100 * share, 5),
    score = coefficient_error,
    runners = linear_runners(500)
  ),
  `forecasts of nine series` = list(
    data = function(folder, share) held_out_series(),
    score = function(data, bands) {
      scores <- mapply(
        function(own, band) {
          scale <- mean(abs(diff(own$past, frequency(own$past))))
          c(
            mean(abs(band[, 1] - own$future)) / scale,
            mean(own$future > band[, 2] & own$future < band[, 3])
          )
        },
        data,
        bands
      )
      stats::setNames(rowMeans(scores), c("scaled error", "coverage"))
    },
    runners = lapply(forecasters, function(forecaster) {
      function(data) function() lapply(data, function(own) forecaster(own$past, length(own$future)))
    })
  ),
  `logistic, 1e6 by 50` = list(
    data = function(folder, share) {
      transform(plane(1e6 * share, 50), y = x1 - x2 + rlogis(length(y)) > 0)
    },
    score = coefficient_error,
    runners = lapply(list(woodbury = function(...) woodbury::blr(...), glm = glm), function(fit) {
      function(data) function() coef(fit(y ~ ., data = data, family = binomial()))
    })
  ),
  `binary field, 20,000 rows` = list(
    data = function(folder, share) binary_field(20000 * share),
    score = test_error,
    runners = list(
      woodbury = function(data) {
        function() {
          kernel <- woodbury::k_matern(nu = 3 / 2)
          fit <- woodbury::gpr(y ~ lon + lat, data$train, kernel, family = binomial())
          predict(fit, data$new, type = "link")
        }
      },
      mgcv = function(data) {
        function() {
          formula <- y ~ s(lon, lat, k = 500)
          predict(mgcv::bam(formula, binomial(), data$train, discrete = TRUE), data$new)
        }
      }
    )
  ),
  `logistic mixed model, 1e5 rows` = list(
    data = function(folder, share) binary_groups(1e5 * share),
    score = function(data, result) root_mean_square(result - c(-0.5, 1)),
    runners = list(
      woodbury = function(data) {
        function() coef(woodbury::blr(y ~ x + (1 | g) + (1 | h), data, family = binomial()))
      },
      lme4 = function(data) {
        function() lme4::fixef(lme4::glmer(y ~ x + (1 | g) + (1 | h), data, binomial()))
      },
      gpboost = function(data) {
        function() {
          fit <- gpboost::fitGPModel(
            group_data = data[c("g", "h")],
            y = data$y,
            X = cbind(1, data$x),
            likelihood = "bernoulli_logit"
          )
          head(c(rbind(fit$get_coef())[1, ]), 2)
        }
      }
    )
  ),
  `PPCA, 5000 by 200, 20% missing` = list(
    data = function(folder, share) low_rank(5000 * share, 200, 0.2),
    score = signal_error,
    runners = list(
      woodbury = ppca_runner,
      pcaMethods = function(data) {
        function() pcaMethods::pca(data$values, method = "ppca", nPcs = 10)
      }
    )
  ),
  `PPCA, 20,000 by 500` = list(
    data = function(folder, share) low_rank(20000 * share, 500, 0),
    score = signal_error,
    runners = list(
      woodbury = ppca_runner,
      prcomp = function(data) function() prcomp(data$values, rank. = 10)
    )
  ),
  `GP-LVM, 1000 by 12` = list(
    data = function(folder, share) {
      public_or(folder, "oil_train", sheet(1000))[seq_len(1000 * share), ]
    },
    score = function(data, fit) {
      distances <- as.matrix(dist(predict(fit))) + diag(Inf, nrow(data))
      c(`neighbour errors` = sum(data$class[apply(distances, 1, which.min)] != data$class))
    },
    runners = list(woodbury = function(data) function() woodbury::gplvm(data[1:12]))
  )
)
