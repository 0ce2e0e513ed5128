# How each package does a job. A runner takes the data and returns the function to be timed.

fit_gpboost <- function(x, y, covariance, smoothness, ...) {
  gpboost::fitGPModel(
    gp_coords = x,
    y = y,
    X = matrix(1, nrow(x)),
    cov_function = covariance,
    cov_fct_shape = smoothness,
    ...
  )
}

predict_gpboost <- function(fit, new, predict_var = TRUE, ...) {
  ones <- matrix(1, nrow(new))
  predict(fit, gp_coords_pred = new, X_pred = ones, predict_var = predict_var, ...)$mu
}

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
  gpboost = list(
    fit = function(x, y) fit_gpboost(x, y, "matern_ard", 5 / 2),
    predict = predict_gpboost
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
large_runners <- function(kernel, for_gpgp, for_gpboost, smoothness) {
  list(
    woodbury = function(data) {
      function() {
        predict(woodbury::gpr(data$x, data$y, kernel = kernel()), data$new, se.fit = TRUE)$fit
      }
    },
    GpGp = function(data) {
      function() {
        fit <- GpGp::fit_model(data$y, data$x, covfun_name = for_gpgp, silent = TRUE)
        GpGp::predictions(fit, data$new, matrix(1, nrow(data$new)))
      }
    },
    gpboost = function(data) {
      function() {
        fit <- fit_gpboost(data$x, data$y, for_gpboost, smoothness, gp_approx = "vecchia")
        predict_gpboost(fit, data$new)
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

smooth_runners <- function(ours, theirs) {
  runner <- function(fit) {
    function(data) function() c(predict(fit(data$train), data$new, se.fit = TRUE)$fit)
  }
  list(
    woodbury = runner(function(train) woodbury::gpr(ours, train)),
    bam = runner(function(train) mgcv::bam(theirs, data = train, discrete = TRUE))
  )
}

# glmnet chooses its penalty by cross-validation, and gives no intervals.
wide_runners <- function(prior, alpha) {
  list(
    woodbury = function(data) {
      function() predict(woodbury::blr(data$x, data$y, prior = prior()), data$new)
    },
    glmnet = function(data) {
      function() {
        c(predict(glmnet::cv.glmnet(data$x, data$y, alpha = alpha), data$new, s = "lambda.min"))
      }
    }
  )
}

# The state-space form of a Matern 3/2 kernel at unit steps, over a noise variance of 1.
kalman_model <- function(variance, lengthscale) {
  rate <- sqrt(3) / lengthscale
  step <- exp(-rate) * rbind(c(1 + rate, 1), c(-rate^2, 1 - rate))
  steady <- variance * diag(c(1, rate^2))
  change <- steady - step %*% steady %*% t(step)
  list(T = step, Z = 1:0 + 0, h = 1, V = change, a = numeric(2), P = steady, Pn = steady)
}

irlba_runner <- function(data) {
  function() {
    center <- Matrix::colMeans(data$values)
    found <- irlba::irlba(data$values, 10, center = center)
    scores <- found$u * rep(found$d, each = nrow(found$u))
    structure(list(x = scores, rotation = found$v, center = center), class = "prcomp")
  }
}

ppca_runner <- function(data) function() woodbury::ppca(data$values, 10)

# The package of each runner that is not named after its own.
runner_package <- function(runner) {
  switch(
    runner,
    lm = ,
    glm = ,
    KalmanLike = ,
    prcomp = "stats",
    ets = ,
    auto.arima = "forecast",
    gam = ,
    bam = "mgcv",
    coxph = "survival",
    Cholesky = "Matrix",
    lmer = ,
    glmer = "lme4",
    runner
  )
}
