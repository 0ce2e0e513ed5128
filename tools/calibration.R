# Coverage of 50% and 95% intervals where the study's grammar does not reach: wide tables, methods
# chosen by hand, a changing noise, real data and latent models.
# Usage: Rscript tools/calibration.R [PATTERN]
library(woodbury)

draw_linear <- function(count, width, relevant = width) {
  x <- matrix(rnorm(count * width), count)
  list(
    x = x,
    f = c(x %*% c(rnorm(relevant, sd = 2 / sqrt(relevant)), numeric(width - relevant))),
    sd = 1
  )
}

draw_process <- function(count, width, changing = FALSE) {
  x <- matrix(runif(count * width), count)
  kernel <- k_matern(sd = 1, lengthscale = 0.3 * sqrt(width) * seq_len(width))
  list(
    x = x,
    f = simulate(gp_prior(kernel, x))[[1]],
    sd = if (changing) 0.3 * exp(2 * x[, 1] - 1) else 0.3
  )
}

# One of the shapes that k_auto() has to choose among.
draw_series <- function(count) {
  x <- matrix(runif(count))
  kernel <- switch(
    sample(3, 1),
    k_matern(nu = 1 / 2, sd = 1, lengthscale = 0.5),
    k_rbf(sd = 1, lengthscale = 0.2),
    k_periodic(sd = 1, lengthscale = 1, period = 0.17) + k_matern(sd = 0.5, lengthscale = 0.5)
  )
  list(x = x, f = simulate(gp_prior(kernel, x))[[1]], sd = 0.3)
}

draw_latent <- function(count, curved) {
  positions <- matrix(rnorm(2 * count), count)
  kernel <- if (curved) k_rbf(sd = 1, lengthscale = 2) else k_linear(sd = 1)
  as.matrix(simulate(gp_prior(kernel, positions), 12))
}

tested <- 200

# The share of `y`, and of its mean `f` if that is known, inside each interval.
coverage <- function(model, new, y, f = NULL) {
  covered <- function(values, interval, level) {
    band <- predict(model, new, interval = interval, level = level)
    mean(values >= band[, "lwr"] & values <= band[, "upr"])
  }
  c(
    covered(y, "prediction", 0.5),
    covered(y, "prediction", 0.95),
    if (!is.null(f)) covered(f, "credible", 0.95)
  )
}

# A study maps a number of rows to its coverage.
regression <- function(draw, fit) {
  function(count) {
    truth <- draw(count + tested)
    y <- truth$f + rnorm(count + tested, sd = truth$sd)
    train <- seq_len(count)
    model <- fit(truth$x[train, , drop = FALSE], y[train])
    coverage(model, truth$x[-train, , drop = FALSE], y[-train], truth$f[-train])
  }
}

real <- function(fitter, formula, data) {
  function(count) {
    if (count > nrow(data) - 10) {
      return(matrix(0, 1, 0))
    }
    train <- sample(nrow(data), count)
    new <- head(data[-train, ][sample(nrow(data) - count), ], tested)
    coverage(fitter(formula, data[train, ]), new, eval(formula[[2]], new))
  }
}

# Two hidden cells in each new row.
imputation <- function(curved, fit) {
  function(count) {
    values <- draw_latent(count + tested, curved)
    values <- values + rnorm(length(values), sd = 0.3)
    new <- values[-seq_len(count), ]
    hidden <- (row(new) + col(new)) %% 6 == 0
    filled <- predict(
      fit(values[seq_len(count), ]),
      replace(new, hidden, NA),
      type = "imputed",
      se.fit = TRUE
    )
    z <- abs((new - filled$fit) / filled$se.fit)[hidden]
    c(mean(z < qnorm(0.75)), mean(z < qnorm(0.975)))
  }
}

linear <- function(...) function(count) draw_linear(count, ...)
process <- function(...) function(count) draw_process(count, ...)
with_settings <- function(fitter, ...) function(x, y) fitter(x, y, ...)

studies <- list(
  `blr, flat prior, 5 columns` = regression(linear(5), with_settings(blr, prior = prior_flat())),
  `blr, normal prior, 10 columns` = regression(linear(10), blr),
  `blr, normal prior, 1000 columns` = regression(linear(1000), blr),
  `blr, ARD, 4 of 20 columns` = regression(linear(20, 4), with_settings(blr, prior = prior_ard())),
  `blr, ARD, 4 of 1000 columns` = regression(
    linear(1000, 4),
    with_settings(blr, prior = prior_ard())
  ),
  `gpr, exact, 5 inputs` = regression(process(5), gpr),
  `gpr, Vecchia, 2 inputs` = regression(process(2), with_settings(gpr, method = vecchia())),
  `gpr, 100 inducing points, 2 inputs` = regression(
    process(2),
    with_settings(gpr, method = inducing(100))
  ),
  `gpr, k_auto()` = regression(draw_series, with_settings(gpr, kernel = k_auto())),
  `gpr, changing noise` = regression(process(1, TRUE), with_settings(gpr, noise_sd = ~x1)),
  `blr, Boston housing` = real(blr, log(medv) ~ . - black - chas, MASS::Boston),
  `gpr, Boston housing` = real(gpr, log(medv) ~ . - black - chas, MASS::Boston),
  `gpr, New York ozone` = real(gpr, log(Ozone) ~ Solar.R + Wind + Temp, na.omit(airquality)),
  `gpr, motorcycle` = real(gpr, accel ~ times, MASS::mcycle),
  `gpr, Fiji earthquakes` = real(gpr, mag ~ ., quakes),
  ppca = imputation(FALSE, ppca),
  `ppca, 20% missing` = imputation(FALSE, function(x) ppca(replace(x, runif(length(x)) < 0.2, NA))),
  dual_ppca = imputation(FALSE, dual_ppca),
  `gplvm, exact` = imputation(TRUE, gplvm),
  `gplvm, 30 inducing points` = imputation(TRUE, function(x) {
    gplvm(x, method = inducing(30, learn = TRUE))
  })
)

repeats <- c(`10` = 200, `20` = 200, `100` = 60, `600` = 20)
table_row <- function(...) cat("| ", paste(c(...), collapse = " | "), " |\n", sep = "")
table_row("Model", paste(names(repeats), "rows"))
table_row(rep("---", 1 + length(repeats)))
for (name in grep(c(commandArgs(TRUE), "")[1], names(studies), value = TRUE)) {
  cell <- function(count, times) {
    set.seed(1)
    times <- times / if (startsWith(name, "gplvm")) 4 else 1
    shares <- replicate(times, suppressWarnings(studies[[name]](count)), simplify = FALSE)
    paste(sprintf("%.0f", 100 * colMeans(do.call(rbind, shares))), collapse = " / ")
  }
  table_row(name, mapply(cell, as.integer(names(repeats)), repeats))
}
