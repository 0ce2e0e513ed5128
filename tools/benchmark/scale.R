# Time and peak memory on the largest jobs, each in a process of its own. Linux only.
# Installs the checkout into a temporary library.
# Usage: Rscript tools/benchmark/scale.R [PATTERN]

peak_mb <- function() {
  as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
}

# A job makes its data, and returns the function to time.
surface <- function(count, method) {
  function() {
    data <- data.frame(a = runif(count), b = runif(count))
    data$y <- sin(20 * data$a) * cos(15 * data$b) + rnorm(count, sd = 0.2)
    function() gpr(y ~ a + b, data, method = method)
  }
}

grouped <- function(groups) {
  function() {
    g <- gl(groups, 10)
    h <- sample(500, length(g), TRUE)
    x <- rnorm(length(g))
    y <- rnorm(groups)[g] + rnorm(groups)[g] * x + rnorm(500)[h] + rnorm(length(g))
    data <- data.frame(g, h, x, y)
    function() stopifnot(abs(sigma(gpr(y ~ x + (x | g) + (1 | h), data)) - 1) < 0.02)
  }
}

series <- function(count) {
  function() {
    data <- data.frame(t = seq_len(count), y = cumsum(rnorm(count, sd = 0.2)) + rnorm(count))
    function() stopifnot(abs(sigma(gpr(y ~ k_matern(t, nu = 3 / 2), data)) - 1) < 0.05)
  }
}

curves <- function(groups) {
  function() {
    data <- data.frame(g = gl(groups, 20), t = runif(20 * groups))
    data$y <- sin(6 * data$t) +
      sin(3 * data$t + 7 * runif(groups)[data$g]) +
      rnorm(20 * groups, sd = 0.2)
    function() gpr(y ~ k_rbf(t) + k_rbf(t, by = g), data)
  }
}

additive <- function(count) {
  function() {
    data <- data.frame(a = runif(count), b = runif(count), c = runif(count))
    data$y <- sin(9 * data$a) + exp(data$b) + cos(5 * data$c) + rnorm(count)
    function() gpr(y ~ k_matern(a) + k_matern(b) + k_matern(c), data)
  }
}

streamed <- function(workers) {
  function() {
    read <- function(piece) {
      set.seed(piece)
      data <- data.frame(lapply(stats::setNames(nm = paste0("x", 1:20)), function(name) runif(2e5)))
      cbind(data, y = data$x1 - data$x2 + rnorm(2e5))
    }
    if (workers > 1) {
      future::plan(future::multisession, workers = workers)
    }
    function() {
      fit <- blr(y ~ ., data_chunks(1:500, read))
      stopifnot(nobs(fit) == 1e8, max(abs(coef(fit) - c(0, 1, -1, numeric(18)))) < 0.005)
    }
  }
}

jobs <- list(
  `gpr, exact, 5000 by 8 (one matrix is 191 MB)` = function() {
    x <- matrix(runif(4e4), 5000)
    y <- sin(rowSums(x)) + rnorm(5000, sd = 0.1)
    function() gpr(x, y, method = "exact")
  },
  `gpr, Vecchia, 1e5 rows` = surface(1e5, vecchia()),
  `gpr, Vecchia, 1e6 rows` = surface(1e6, vecchia()),
  `gpr, 500 inducing points, 1e5 rows` = surface(1e5, inducing()),
  `gpr, 500 inducing points, 1e6 rows` = surface(1e6, inducing()),
  `gpr, slopes in 1e4 groups crossed with 500, 1e5 rows` = grouped(1e4),
  `gpr, slopes in 1e5 groups crossed with 500, 1e6 rows` = grouped(1e5),
  `gpr, a series of 1e6 times` = series(1e6),
  `gpr, a series of 1e7 times` = series(1e7),
  `gpr, a shared curve and 1000 more, 2e4 rows` = curves(1e3),
  `gpr, a shared curve and 10,000 more, 2e5 rows` = curves(1e4),
  `gpr, three smooth terms, 1e6 rows` = additive(1e6),
  `gpr, three smooth terms, 1e7 rows` = additive(1e7),
  `gplvm, 100,000 by 50` = function() {
    values <- sin(matrix(rnorm(2e5), 1e5) %*% matrix(runif(100, -1, 1), 2)) + rnorm(5e6, sd = 0.1)
    function() stopifnot(abs(sigma(gplvm(values)) - 0.1) < 0.01)
  },
  `blr, 200 by 100,000, with confint()` = function() {
    x <- rnorm(2e7)
    dim(x) <- c(200, 1e5)
    function() confint(blr(x, rnorm(200)))
  },
  `blr, 1e8 by 20 in pieces, one worker` = streamed(1),
  `blr, 1e8 by 20 in pieces, two workers` = streamed(2)
)

arguments <- commandArgs(TRUE)
if (identical(arguments[1], "--job")) {
  library(woodbury)
  set.seed(1)
  run <- jobs[[arguments[2]]]()
  seconds <- system.time(run())[["elapsed"]]
  on_workers <- if (isNamespaceLoaded("future")) {
    unlist(future::value(lapply(1:2, function(k) future::future(peak_mb()))))
  }
  cat("|", arguments[2], "|", signif(seconds, 3), "|", round(max(peak_mb(), on_workers)), "|\n")
} else {
  source("tools/install.R")
  use_library(tempfile("library"))
  install_woodbury()
  install_missing("future")
  cat("| Job | Seconds | Peak MB of any process |\n|---|---|---|\n")
  for (name in grep(c(arguments, "")[1], names(jobs), value = TRUE)) {
    system2(
      file.path(R.home("bin"), "Rscript"),
      shQuote(c("tools/benchmark/scale.R", "--job", name))
    )
  }
}
