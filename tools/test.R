# Installs the checkout into a temporary library, with what the tests need, and runs the tests.
# Tests against a suggested package are skipped if it is not installed.
# Usage: Rscript tools/test.R [PATTERN], where the pattern "core" picks the C++ tests alone
source("tools/install.R")
install_missing(c(names(dependencies(c("Imports", "LinkingTo"))), "testthat", "withr"))
use_library(tempfile("library"))
install_woodbury()

pattern <- if (length(commandArgs(TRUE)) > 0) commandArgs(TRUE)[1]
core_failed <- (is.null(pattern) || pattern == "core") && system2("tools/test-core") != 0
if (identical(pattern, "core")) {
  quit(status = as.integer(core_failed))
}

Sys.setenv(NOT_CRAN = "true")
results <- as.data.frame(testthat::test_dir(
  "tests/testthat",
  filter = pattern,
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
  " skipped",
  if (core_failed) "; the C++ tests failed",
  "\n",
  sep = ""
)
quit(status = as.integer(any(failed) || core_failed))
