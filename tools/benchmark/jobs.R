# The benchmark's jobs. Each has `data(folder, share)`, a `score` of a result, and `runners` that
# go from the data to a result. `folder` may hold the public data sets; otherwise data are
# generated. `share` scales the number of rows.

read_public <- function(folder, name) {
  path <- Sys.glob(file.path(folder, paste0(name, ".csv*")))
  if (nzchar(folder) && length(path) > 0) read.csv(path[1])
}

# The reach of a jointed arm: smooth, with eight inputs that interact.
arm <- function(count, noise) {
  angles <- matrix(runif(8 * count, -1, 1), count)
  data.frame(angles, y = rowSums(cos(t(apply(angles, 1, cumsum)))) / 8 + rnorm(count, sd = noise))
}

# A rough surface: waves whose frequencies have heavy tails.
terrain <- function(count) {
  places <- data.frame(lon = runif(count), lat = runif(count))
  frequencies <- 5 * matrix(rnorm(600), 300) / abs(rnorm(300))
  places$y <- rnorm(count, sd = 0.05)
  for (k in 1:300) {
    places$y <- places$y +
      cos(frequencies[k, 1] * places$lon + frequencies[k, 2] * places$lat + k^2) / sqrt(150)
  }
  places
}

held_out <- function(data, train, test, share) {
  train <- train[seq(1, length(train), length.out = length(train) * share)]
  test <- test[seq(1, length(test), length.out = length(test) * share)]
  inputs <- names(data) != "y"
  list(
    train = data[train, ],
    test = data[test, ],
    x = as.matrix(data[train, inputs]),
    y = data$y[train],
    new = as.matrix(data[test, inputs])
  )
}

rmse <- function(data, result) c(RMSE = sqrt(mean((data$test$y - result)^2)))

our_moments <- function(data, ...) {
  predict(woodbury::gpr(y ~ ., data$train, ...), data$test, type = "moments")$mean
}

exact_runners <- list(
  woodbury = function(data) our_moments(data, method = "exact"),
  hetGP = function(data) {
    predict(hetGP::mleHomGP(data$x, data$y, covtype = "Matern5_2"), data$new)$mean
  },
  DiceKriging = function(data) {
    fit <- DiceKriging::km(
      design = data$x,
      response = data$y,
      nugget.estim = TRUE,
      control = list(trace = FALSE)
    )
    DiceKriging::predict(fit, data$new, "UK")$mean
  },
  gpboost = function(data) {
    fit <- gpboost::fitGPModel(
      gp_coords = data$x,
      y = data$y,
      X = cbind(1 + 0 * data$y),
      cov_function = "matern_ard",
      cov_fct_shape = 2.5
    )
    predict(
      fit,
      gp_coords_pred = data$new,
      X_pred = matrix(1, nrow(data$new)),
      predict_var = TRUE
    )$mu
  }
)

gpgp_means <- function(data, covariance) {
  fit <- GpGp::fit_model(data$y, data$x, covfun_name = covariance, silent = TRUE)
  GpGp::predictions(fit, data$new, matrix(1, nrow(data$new)))
}

low_rank <- function(count, width, missing) {
  signal <- matrix(rnorm(10 * count), count) %*% matrix(rnorm(10 * width), 10)
  values <- signal + rnorm(count * width)
  list(
    signal = signal,
    values = replace(values, sample(length(values), missing * length(values)), NA)
  )
}

signal_error <- function(data, result) c(RMSE = sqrt(mean((data$signal - result())^2)))

ppca_runner <- function(data) {
  fit <- woodbury::ppca(data$values, 10)
  function() fitted(fit)
}

jobs <- list(
  `exact GP, 2000 by 8` = list(
    data = function(folder, share) {
      held_out(read_public(folder, "uci_kin8nm") %||% arm(8192, 0.05), 1:2000, 7001:8192, share)
    },
    score = rmse,
    runners = exact_runners
  ),
  `10 exact GPs, 200 by 8` = list(
    data = function(folder, share) {
      held_out(
        read_public(folder, "uci_concrete") %||% arm(1000, 0.05),
        seq(5, 1000, 5),
        seq(2, 1000, 5),
        share
      )
    },
    score = rmse,
    runners = lapply(exact_runners, function(run) function(data) replicate(10, run(data))[, 10])
  ),
  `spatial GP, 105,569 by 2` = list(
    data = function(folder, share) {
      data <- read_public(folder, "heaton_satellite") %||%
        cbind(terrain(148309), test = rep(0:1, c(105569, 42740)))
      held_out(
        stats::setNames(data[1:3], c("lon", "lat", "y")),
        which(data$test == 0),
        which(data$test == 1),
        share
      )
    },
    score = rmse,
    runners = list(
      woodbury = function(data) {
        our_moments(data, kernel = woodbury::k_matern(nu = 1 / 2, ard = FALSE))
      },
      GpGp = function(data) gpgp_means(data, "exponential_isotropic")
    )
  ),
  `large GP, 36,000 by 8` = list(
    data = function(folder, share) {
      held_out(read_public(folder, "kin40k") %||% arm(40000, 0.01), 1:36000, 36001:40000, share)
    },
    score = rmse,
    runners = list(woodbury = our_moments, GpGp = function(data) {
      gpgp_means(data, "matern25_scaledim")
    })
  ),
  `linear, 1e6 by 50` = list(
    data = function(folder, share) {
      data <- data.frame(lapply(stats::setNames(nm = paste0("x", 1:50)), function(name) {
        rnorm(1e6 * share)
      }))
      cbind(data, y = data$x1 - data$x2 + rnorm(nrow(data)))
    },
    score = function(data, result) c(RMSE = sqrt(mean((result - c(0, 1, -1, numeric(48)))^2))),
    runners = list(woodbury = function(data) coef(woodbury::blr(y ~ ., data)), lm = function(data) {
      coef(lm(y ~ ., data))
    })
  ),
  `PPCA, 5000 by 200, 20% missing` = list(
    data = function(folder, share) low_rank(5000 * share, 200, 0.2),
    score = signal_error,
    runners = list(woodbury = ppca_runner, pcaMethods = function(data) {
      fit <- pcaMethods::pca(data$values, method = "ppca", nPcs = 10)
      function() fitted(fit)
    })
  ),
  `PPCA, 20,000 by 500` = list(
    data = function(folder, share) low_rank(20000 * share, 500, 0),
    score = signal_error,
    runners = list(woodbury = ppca_runner, prcomp = function(data) {
      fit <- prcomp(data$values, rank. = 10)
      function() sweep(tcrossprod(fit$x, fit$rotation), 2, fit$center, `+`)
    })
  ),
  `GP-LVM, 1000 by 12` = list(
    data = function(folder, share) {
      angle <- runif(1000, 0, 3 * pi)
      generated <- data.frame(
        sin(cbind(angle, rnorm(1000)) %*% matrix(runif(24, -1, 1), 2)) + rnorm(12000, sd = 0.05),
        class = angle %/% pi
      )
      (read_public(folder, "oil_train") %||% generated)[seq_len(1000 * share), ]
    },
    score = function(data, result) {
      distances <- as.matrix(dist(result)) + diag(Inf, nrow(result))
      c(`neighbour errors` = sum(data$class[apply(distances, 1, which.min)] != data$class))
    },
    runners = list(woodbury = function(data) predict(woodbury::gplvm(data[1:12])))
  )
)
