# Installs the linters, the documentation tools and every suggested package.
source("tools/install.R")
install_from_debian(c("ccache", "clang", "clang-format", "clang-tidy", "pandoc", "qpdf"))
install_missing(c("Rcpp", "RcppEigen", "lintr", "roxygen2", names(dependencies("Suggests"))))
