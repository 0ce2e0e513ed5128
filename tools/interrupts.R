# Interrupts each kind of long job, and makes a worker thread fail. R must stay usable, and
# tools/sanitize checks that nothing leaks.
library(woodbury)
set.seed(1)
x <- matrix(runif(4e5), ncol = 4)
y <- rnorm(1e5)
held <- k_rbf(sd = 1, lengthscale = 0.3)
small <- gpr(x[1:1000, ], y[1:1000], kernel = held, noise_sd = 1, method = vecchia())
jobs <- list(
  exact = function() gpr(x[1:6000, ], y[1:6000], kernel = held, noise_sd = 1, method = "exact"),
  vecchia = function() gpr(x, y, kernel = held, noise_sd = 1, method = vecchia(200)),
  inducing = function() gpr(x, y, kernel = held, noise_sd = 1, method = inducing(x[1:1500, ])),
  groups = function() {
    gpr(y ~ (1 | a) + (1 | b), list(y = y, a = round(3e3 * x[, 1]), b = round(3e3 * x[, 2])))
  },
  series = function() {
    kernel <- k_matern(sd = 1, lengthscale = 1) * k_periodic(period = 0.01, lengthscale = 0.2)
    gpr(x[, 1], y, kernel = kernel, method = "exact")
  },
  blocks = function() {
    gpr(y ~ k_rbf(x, by = g), list(y = y[1:2e4], x = x[1:2e4, ], g = gl(20, 1e3)))
  },
  prediction = function() predict(small, x, neighbours = 500),
  linear = function() blr(matrix(runif(2500^2), 2500), y[1:2500]),
  least_squares = function() woodbury:::span_of(matrix(runif(3000^2), 3000)),
  gplvm = function() gplvm(x[1:2000, ], method = "exact")
)
for (name in names(jobs)) {
  system(sprintf("(sleep 1; kill -INT %d)", Sys.getpid()), wait = FALSE)
  seconds <- system.time(
    stopped <- tryCatch(is.null(jobs[[name]]()), interrupt = function(condition) TRUE),
    gcFirst = FALSE
  )[["elapsed"]]
  stopifnot(stopped, is.finite(logLik(gpr(dist ~ speed, cars))))
  cat(name, "stopped", round(seconds - 1, 2), "s after the interrupt\n")
}

small$model$posterior$noise[] <- -5
stopifnot(tryCatch(is.null(predict(small, x[1:500, ])), woodbury_error = function(error) TRUE))
