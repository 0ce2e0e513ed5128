# Runs lintr, and checks that man/, NAMESPACE and the Rcpp exports are what the sources generate.
source("tools/install.R")
use_library(tempfile("library"))
install_woodbury()

copy <- tempfile("woodbury")
dir.create(copy)
invisible(file.copy(c("DESCRIPTION", "NAMESPACE", "R", "man", "src"), copy, recursive = TRUE))
Rcpp::compileAttributes(copy)
suppressMessages(roxygen2::roxygenise(copy, load_code = "installed"))
pages <- file.path("man", dir(c("man", file.path(copy, "man")), "Rd$"))
generated <- unique(c("NAMESPACE", "R/RcppExports.R", "src/RcppExports.cpp", pages))
same <- tools::md5sum(generated) == tools::md5sum(file.path(copy, generated))
stale <- generated[!same %in% TRUE]
if (length(stale) > 0) {
  message("Out of date: ", toString(stale))
}

# lintr looks names up among what is attached, as the tests and tools do when they run.
library(testthat)
library(woodbury)
invisible(source_test_helpers("tests/testthat", attach(NULL, name = "helpers")))
source("tools/study/load.R")
load_study(into = attach(NULL, name = "study"))
lints <- lintr::lint_dir(".", pattern = "\\.(R|Rmd)$")
print(lints)
quit(status = as.integer(length(lints) + length(stale) > 0))
