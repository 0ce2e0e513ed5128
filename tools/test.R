# Installs the checkout into a temporary library, with what the tests need, and runs the tests.
# Tests against a suggested package are skipped if it is not installed.
# Usage: Rscript tools/test.R [PATTERN]
source("tools/install.R")
install_missing(c("Rcpp", "RcppEigen", "testthat", "withr"))
use_library(tempfile("library"))
install_woodbury()

Sys.setenv(NOT_CRAN = "true")
results <- as.data.frame(testthat::test_dir(
  "tests/testthat",
  filter = if (length(commandArgs(TRUE)) > 0) commandArgs(TRUE)[1],
  package = "woodbury",
  load_package = "installed",
  reporter = "check",
  stop_on_failure = FALSE
))
failed <- results$failed > 0 | results$error
cat(
  sum(!failed & !results$skipped),
  " passed, ",
  sum(failed),
  " failed, ",
  sum(results$skipped),
  " skipped\n",
  sep = ""
)
quit(status = as.integer(any(failed)))
