# The posterior of a small job by Markov chain Monte Carlo, in plain R, with dense matrices and the
# priors that ?"woodbury-integration" states.
#
# Given the parameters, the function is written as the mean of a Gaussian stand-in for its posterior
# plus that one's root times a standard normal vector. The parameters move by adaptive Metropolis
# with the vector held, and the vector by elliptical slice sampling. The stand-in only speeds the
# chain: the true likelihood decides every step (Murray and Adams, 2010).

sampled_rows <- 50

# Linear terms have flat priors, or under blr() a normal one with an SD that they share.
sampler_model <- function(job) {
  family <- families[[job$family]]
  flat <- scale(do.call(cbind, lapply(job$terms, `[[`, "flat")))
  priors <- lapply(job_parts(job), `[[`, "prior")
  guess <- family$guess(job$data$y)
  # The response's size is that of what flat priors leave of it.
  left <- if (length(priors) > 0) {
    lm.fit(cbind(rep(1, nrow(flat)), flat)[seq_len(job$rows), , drop = FALSE], guess)$residuals
  }
  size <- max(sd(if (is.null(left)) guess else left), family$link$least_size)
  if (length(priors) == 0) {
    columns <- flat / sqrt(ncol(flat))
    priors <- list(list(kinds = "sd", covariance = function(rows, others) {
      products <- tcrossprod(columns[rows, , drop = FALSE], columns[others, , drop = FALSE])
      function(free) exp(2 * free) * products
    }))
    flat <- NULL
  }
  flat <- 30 * size * cbind(rep(1, length(job$f)), flat)
  kinds <- lapply(priors, `[[`, "kinds")
  owners <- rep(seq_along(priors), lengths(kinds))
  kinds <- c(unlist(kinds), if (length(job$parameter) > 0) "family")
  list(
    start = unname(c(
      sd = log(size / sqrt(length(priors))),
      lengthscale = log(0.7),
      correlation = 0,
      family = if (length(job$parameter) > 0) log(family$typical(size))
    )[kinds]),
    kinds = kinds,
    tail = family$link$tail * size,
    discounted = if (identical(family$link, logit_link)) ncol(flat) else 0,
    guess = guess,
    covariance = function(rows, others) {
      vague <- tcrossprod(flat[rows, , drop = FALSE], flat[others, , drop = FALSE])
      each <- lapply(priors, function(prior) prior$covariance(rows, others))
      function(free) {
        sum <- vague
        for (k in seq_along(each)) {
          sum <- sum + each[[k]](free[which(owners == k)])
        }
        sum
      }
    },
    log_densities = function(f, free) family$log_density(job$data$y, f, exp(free[length(free)]))
  )
}

log_prior <- function(model, free) {
  away <- free - model$start
  is_heavy <- model$kinds %in% c("sd", "family")
  spreads <- c(sd = 1.5, family = 1, lengthscale = 1.3, correlation = 0.8)[model$kinds]
  sum(dt(away / spreads, ifelse(is_heavy, 3, Inf), log = TRUE)) -
    sum((exp(free[model$kinds == "sd"]) / model$tail)^2) / 2 -
    model$discounted * log1p(sum(exp(2 * free[model$kinds == "sd"])) / 3) / 2
}

# A parabola through each row's log likelihood, over the range that the function has been taking.
stand_in <- function(model, free, around) {
  at <- function(side) model$log_densities(around$centre + side * around$reach, free)
  below <- at(-1)
  above <- at(1)
  slope <- (above - below) / (2 * around$reach)
  bend <- (2 * at(0) - above - below) / around$reach^2
  bend <- pmax(bend, 1e-8, (bend <= 0) * slope^2)
  list(precision = bend, pull = slope + bend * around$centre)
}

# What the parameters alone decide. The function is t(prior_root) times the weights.
sampler_frame <- function(model, covariance_at, free, around) {
  covariance <- covariance_at(free)
  diag(covariance) <- diag(covariance) * (1 + 1e-11)
  prior_root <- chol(covariance)
  site <- stand_in(model, free, around)
  root <- chol(diag(nrow(covariance)) + crossprod(t(prior_root) * sqrt(site$precision)))
  list(
    free = free,
    prior_root = prior_root,
    root = root,
    centre = backsolve(root, prior_root %*% site$pull, transpose = TRUE),
    log_weight = log_prior(model, free) - sum(log(diag(root)))
  )
}

# `value` is the log posterior, less the vector's own standard normal density.
sampler_state <- function(model, frame, vector) {
  weights <- backsolve(frame$root, frame$centre + vector)
  f <- c(crossprod(frame$prior_root, weights))
  value <- frame$log_weight + sum(model$log_densities(f, frame$free), vector^2 / 2, -weights^2 / 2)
  list(
    frame = frame,
    vector = vector,
    weights = weights,
    f = f,
    value = max(value, -Inf, na.rm = TRUE)
  )
}

slice_step <- function(model, state) {
  other <- rnorm(length(state$vector))
  least <- state$value - rexp(1)
  angle <- runif(1, 0, 2 * pi)
  ends <- angle - c(2 * pi, 0)
  repeat {
    tried <- sampler_state(model, state$frame, cos(angle) * state$vector + sin(angle) * other)
    if (tried$value >= least || diff(ends) < 1e-10) {
      return(tried)
    }
    ends[1 + (angle > 0)] <- angle
    angle <- runif(1, ends[1], ends[2])
  }
}

# Returns the last state, the parameters and the function at each step, and every tenth state.
run_chain <- function(model, covariance_at, state, around, step_root, steps) {
  frees <- matrix(0, steps, length(model$start))
  values <- matrix(0, steps, length(state$f))
  kept <- list()
  for (step in seq_len(steps)) {
    free <- state$frame$free + c(rnorm(ncol(frees)) %*% step_root) * exp(rnorm(1, -0.3, 0.7))
    # Parameters so extreme that a factorisation fails are outside the prior.
    frame <- tryCatch(sampler_frame(model, covariance_at, free, around), error = function(e) NULL)
    tried <- if (!is.null(frame)) sampler_state(model, frame, state$vector)
    if (!is.null(tried) && tried$value > state$value - rexp(1)) {
      state <- tried
    }
    state <- slice_step(model, state)
    frees[step, ] <- state$frame$free
    values[step, ] <- state$f
    if (step %% 10 == 0) kept[[step / 10]] <- state
  }
  list(state = state, frees = frees, values = values, kept = kept)
}

# The function's `mean`, `sd` and 95% limits at the new rows, and the chain's `effective` size.
sample_job <- function(job, steps = 3000) {
  model <- sampler_model(job)
  rows <- seq_len(job$rows)
  covariance_at <- model$covariance(rows, rows)
  around <- list(centre = model$guess, reach = rep(0.3, job$rows))
  free <- model$start
  step_root <- diag(0.3, length(free))
  # Between stages the stand-in and the steps adapt. Only the last stage is kept.
  for (stage in steps * c(1, 2, 3, 6, 30) / 30) {
    frame <- sampler_frame(model, covariance_at, free, around)
    state <- sampler_state(model, frame, numeric(job$rows))
    chain <- run_chain(model, covariance_at, state, around, step_root, round(stage))
    free <- chain$state$frame$free
    around <- list(centre = colMeans(chain$values), reach = pmax(apply(chain$values, 2, sd), 1e-3))
    step_root <- chol(cov(chain$frees) + diag(0.02, length(free))) * 2.4 / sqrt(length(free))
  }
  c(sampled_predictions(model, job, chain$kept), effective = effective_size(chain$values))
}

sampled_predictions <- function(model, job, states) {
  new <- job$rows + seq_len(nrow(job$new))
  cross_at <- model$covariance(seq_len(job$rows), new)
  own_at <- model$covariance(new, new)
  moments <- vapply(
    states,
    function(state) {
      free <- state$frame$free
      half <- backsolve(state$frame$prior_root, cross_at(free), transpose = TRUE)
      cbind(crossprod(half, state$weights), sqrt(pmax(diag(own_at(free)) - colSums(half^2), 0)))
    },
    matrix(0, length(new), 2)
  )
  means <- moments[, 1, ]
  draws <- matrix(rnorm(10 * length(means), means, moments[, 2, ]), length(new))
  limits <- apply(draws, 1, quantile, c(0.025, 0.975), names = FALSE)
  list(mean = rowMeans(means), sd = apply(draws, 1, sd), lwr = limits[1, ], upr = limits[2, ])
}

# By batch means, for the typical row.
effective_size <- function(values, batches = 20) {
  batch <- ceiling(seq_len(nrow(values)) * batches / nrow(values))
  median(batches * apply(values, 2, var) / apply(rowsum(values, batch) / tabulate(batch), 2, var))
}
