# The benchmark's jobs. Each has `data(folder, share)`, where `share` scales the number of rows, a
# `score` of a result, and `runners`.
source("tools/benchmark/data.R")
source("tools/benchmark/runners.R")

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

group_error <- function(data, result) root_mean_square(result - c(-0.5, 1))

station_runners <- list(
  woodbury = function(data) {
    formula <- y ~ k_matern(east, north, nu = 3 / 2, ard = FALSE) * k_matern(day, nu = 1 / 2)
    function() predict(woodbury::gpr(formula, data$train), data$new)
  },
  bam = function(data) {
    formula <- y ~ te(east, north, day, d = 2:1, k = c(30, 60))
    function() predict(mgcv::bam(formula, data = data$train, discrete = TRUE), data$new)
  }
)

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
      "exponential_isotropic",
      "matern",
      1 / 2
    )
  ),
  `large GP, 36,000 by 8` = list(
    data = function(folder, share) {
      held_out(public_or(folder, "kin40k", arm(40000, 0.01)), 1:36000, 36001:40000, share)
    },
    score = test_error,
    runners = large_runners(
      function() woodbury::k_matern(),
      "matern25_scaledim",
      "matern_ard",
      5 / 2
    )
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
  `ridge, 500 by 10,000` = list(
    data = function(folder, share) wide(500 * share, 10000, 10000),
    score = test_error,
    runners = wide_runners(function() woodbury::prior_normal(), 0)
  ),
  `sparse linear, 500 by 10,000` = list(
    data = function(folder, share) wide(500 * share, 10000, 10),
    score = test_error,
    runners = wide_runners(function() woodbury::prior_ard(), 1)
  ),
  `curve, 1e5 rows` = list(
    data = function(folder, share) curves(1e5 * share, 1),
    score = test_error,
    runners = smooth_runners(y ~ X1, y ~ s(X1, bs = "cr", k = 30))
  ),
  `three smooth terms, 1e5 rows` = list(
    data = function(folder, share) curves(1e5 * share, 3),
    score = test_error,
    runners = smooth_runners(
      y ~ k_matern(X1) + k_matern(X2) + k_matern(X3),
      y ~ s(X1, bs = "cr", k = 30) + s(X2, bs = "cr", k = 30) + s(X3, bs = "cr", k = 30)
    )
  ),
  `mixed model, 1e5 rows` = list(
    data = function(folder, share) {
      crossed_groups(1e5 * share, function(signal) signal + rnorm(signal))
    },
    score = group_error,
    runners = list(
      woodbury = function(data) function() coef(woodbury::blr(y ~ x + (1 | g) + (1 | h), data)),
      lmer = function(data) function() lme4::fixef(lme4::lmer(y ~ x + (1 | g) + (1 | h), data))
    )
  ),
  `series, 1e6 rows` = list(
    data = function(folder, share) smooth_series(1e6 * share),
    score = function(data, result) c(`length scale` = result),
    runners = list(
      woodbury = function(data) {
        function() {
          fit <- woodbury::gpr(y ~ k_matern(time, nu = 3 / 2), data)
          woodbury::hyperparameters(fit)$estimate[2]
        }
      },
      KalmanLike = function(data) {
        loss <- function(logs) KalmanLike(data$y, kalman_model(exp(logs[1]), exp(logs[2])))$Lik
        function() exp(optim(c(1, 3), loss, method = "L-BFGS-B", lower = -2, upper = 9)$par[2])
      }
    )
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
      bam = function(data) {
        function() {
          formula <- y ~ s(lon, lat, k = 500)
          predict(mgcv::bam(formula, binomial(), data$train, discrete = TRUE), data$new)
        }
      },
      gpboost = function(data) {
        places <- lapply(data[c("train", "new")], function(rows) as.matrix(rows[c("lon", "lat")]))
        function() {
          fit <- fit_gpboost(
            places$train,
            as.double(data$train$y),
            "matern",
            3 / 2,
            gp_approx = "vecchia",
            likelihood = "bernoulli_logit"
          )
          predict_gpboost(fit, places$new, FALSE, predict_response = FALSE)
        }
      }
    )
  ),
  `logistic mixed model, 1e5 rows` = list(
    data = function(folder, share) {
      crossed_groups(1e5 * share, function(odds) as.double(odds + rlogis(odds) > 0))
    },
    score = group_error,
    runners = list(
      woodbury = function(data) {
        function() coef(woodbury::blr(y ~ x + (1 | g) + (1 | h), data, family = binomial()))
      },
      glmer = function(data) {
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
  `zero-inflated groups, 1e5 rows` = list(
    data = function(folder, share) inflated_counts(1e5 * share),
    score = group_error,
    runners = list(
      woodbury = function(data) {
        family <- woodbury::family_zero_inflated(woodbury::family_negbin(), ~z)
        function() coef(woodbury::blr(y ~ x + (1 | g), data, family = family))
      },
      glmmTMB = function(data) {
        function() {
          glmmTMB::fixef(glmmTMB::glmmTMB(y ~ x + (1 | g), data, glmmTMB::nbinom2, ~z))$cond
        }
      }
    )
  ),
  `four classes, 20,000 rows` = list(
    data = function(folder, share) curved_classes(20000 * share),
    score = test_error,
    runners = list(
      woodbury = function(data) {
        function() {
          fit <- woodbury::gpr(factor(y) ~ s(a) + s(b), data$train, family = "categorical")
          predict(fit, data$new)
        }
      },
      gam = function(data) {
        function() {
          formulas <- list(y ~ s(a) + s(b), ~ s(a) + s(b), ~ s(a) + s(b))
          predict(mgcv::gam(formulas, mgcv::multinom(3), data$train), data$new, "response")
        }
      }
    )
  ),
  `Cox, 1e6 by 5` = list(
    data = function(folder, share) event_times(1e6 * share),
    score = function(data, result) coefficient_error(data, c(0, result)),
    runners = list(
      woodbury = function(data) function() coef(woodbury::blr(y ~ ., data, family = "cox")),
      coxph = function(data) function() coef(survival::coxph(y ~ ., data))
    )
  ),
  `counts in 40,000 areas` = list(
    data = function(folder, share) area_counts(40000 * share),
    score = function(data, result) if (is.numeric(result)) test_error(data, result),
    runners = list(
      woodbury = function(data) {
        function() {
          fit <- woodbury::gpr(y ~ k_graph(id, data$neighbours), data$train, family = poisson())
          predict(fit, type = "link", se.fit = TRUE)$fit
        }
      },
      Cholesky = function(data) {
        # Matrix keeps a factor with its matrix, so each run needs a new one.
        function() {
          precision <- Matrix::Diagonal(x = Matrix::rowSums(data$neighbours) + 1) - data$neighbours
          Matrix::Cholesky(Matrix::forceSymmetric(precision), super = FALSE)
        }
      }
    )
  ),
  `200 stations by 1000 days` = list(
    data = function(folder, share) station_readings(ceiling(1000 * share)),
    score = test_error,
    runners = station_runners
  ),
  `200 stations by 10,000 days` = list(
    data = function(folder, share) station_readings(ceiling(10000 * share)),
    score = test_error,
    runners = station_runners["woodbury"]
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
      irlba = irlba_runner,
      prcomp = function(data) function() prcomp(data$values, rank. = 10)
    )
  ),
  `PPCA, 5000 by 3000, no clear rank` = list(
    data = function(folder, share) {
      count <- 5000 * share
      list(values = matrix(rnorm(count * 3000), count) * rep(seq_len(3000)^-0.25, each = count))
    },
    score = function(data, fit) {
      axes <- if (inherits(fit, "prcomp")) fit$rotation else qr.Q(qr(coef(fit)))
      c(`variance kept` = sum(apply(data$values %*% axes, 2, var)))
    },
    runners = list(woodbury = ppca_runner, irlba = irlba_runner)
  ),
  `PPCA, sparse, 100,000 by 10,000` = list(
    data = function(folder, share) {
      rows <- sample(1e5 * share, 1e7 * share, TRUE)
      topical <- 900 * (rows %% 11) + sample(900, length(rows), TRUE)
      columns <- ifelse(runif(length(rows)) < 0.3, topical, sample(1e4, length(rows), TRUE))
      list(values = Matrix::sparseMatrix(rows, columns, x = 1))
    },
    score = function(data, fit) {
      axes <- if (inherits(fit, "prcomp")) fit$rotation else qr.Q(qr(coef(fit)))
      c(`variance kept` = sum(apply(as.matrix(data$values %*% axes), 2, var)))
    },
    runners = list(woodbury = ppca_runner, irlba = irlba_runner)
  ),
  `Counts in two dimensions, 300 by 30` = list(
    data = function(folder, share) {
      signal <- matrix(rnorm(2 * ceiling(300 * share)), ncol = 2) %*% matrix(rnorm(60, 0, 0.7), 2)
      list(values = matrix(rpois(length(signal), exp(signal)), ncol = 30), signal = signal)
    },
    score = function(data, fit) {
      c(RMSE = sqrt(mean((log(c(fitted(fit))) - c(data$signal))^2)))
    },
    runners = list(
      woodbury = function(data) function() woodbury::ppca(data$values, 2, family = poisson()),
      glmmTMB = function(data) {
        values <- data$values
        long <- data.frame(y = c(values), row = factor(row(values)), column = factor(col(values)))
        function() glmmTMB::glmmTMB(y ~ column + rr(column + 0 | row, d = 2), long, poisson())
      }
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
