# Installing what the scripts in this folder need. Source it from the top of the checkout.

is_installed <- function(packages) {
  vapply(packages, function(package) nzchar(system.file(package = package)), NA)
}

# Puts a library first, for this process and those that it starts.
use_library <- function(library) {
  dir.create(library, showWarnings = FALSE, recursive = TRUE)
  .libPaths(c(library, .libPaths()))
  Sys.setenv(R_LIBS = paste(.libPaths(), collapse = .Platform$path.sep))
}

# The first library that can be written to, which may be a new personal one.
writable_library <- function() {
  writable <- .libPaths()[file.access(.libPaths(), 2) == 0]
  if (length(writable) == 0) {
    use_library(path.expand(strsplit(Sys.getenv("R_LIBS_USER"), .Platform$path.sep)[[1]][1]))
  }
  c(writable, .libPaths())[1]
}

# Debian's packages come built. This does nothing elsewhere, or without the right to install them.
install_from_debian <- function(packages) {
  if (!nzchar(Sys.which("apt-get")) || Sys.info()[["effective_user"]] != "root") {
    return(invisible())
  }
  succeeds <- function(command, arguments) {
    vapply(
      arguments,
      function(argument) {
        system(paste(command, argument), ignore.stdout = TRUE, ignore.stderr = TRUE) == 0
      },
      NA
    )
  }
  packages <- packages[!succeeds("dpkg -s", packages)]
  if (length(packages) > 0) {
    system("apt-get update -qq")
    known <- packages[succeeds("apt-cache show", packages)]
    system(
      paste(
        "DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends",
        paste(known, collapse = " ")
      ),
      ignore.stdout = TRUE
    )
  }
}

install_missing <- function(packages, library = writable_library()) {
  if (startsWith(R.home(), "/usr/lib/R")) {
    install_from_debian(sprintf("r-cran-%s", tolower(packages[!is_installed(packages)])))
  }
  missing <- packages[!is_installed(packages)]
  if (length(missing) > 0) {
    repository <- getOption("repos")
    if (any(repository == "@CRAN@")) {
      repository <- utils::getCRANmirrors(local.only = TRUE)$URL[1]
    }
    utils::install.packages(missing, library, repository, Ncpus = 2, quiet = TRUE)
  }
  if (!all(is_installed(missing))) {
    stop("could not install ", toString(missing[!is_installed(missing)]), call. = FALSE)
  }
}

suggested_packages <- function() {
  trimws(sub("\\(.*", "", strsplit(read.dcf("DESCRIPTION", "Suggests"), ",")[[1]]))
}

# Installs the checkout, and what it needs to build.
install_woodbury <- function(library = writable_library()) {
  install_missing(c("Rcpp", "RcppEigen"))
  if (!nzchar(Sys.getenv("MAKEFLAGS"))) {
    Sys.setenv(MAKEFLAGS = "-j2")
  }
  message("Installing woodbury; the first build takes a minute or two.")
  log <- suppressWarnings(system2(
    file.path(R.home("bin"), "R"),
    c("CMD INSTALL -l", shQuote(library), "."),
    stdout = TRUE,
    stderr = TRUE
  ))
  if (!is.null(attr(log, "status"))) {
    writeLines(utils::tail(log, 50))
    stop("woodbury could not be installed", call. = FALSE)
  }
}
