# Installing what the scripts in this folder need. Source it from the top of the checkout.

# What DESCRIPTION lists in some `fields`: the least version of each package, by its name.
dependencies <- function(fields) {
  entries <- trimws(unlist(strsplit(read.dcf("DESCRIPTION", fields), ",")))
  versions <- ifelse(grepl(">=", entries), sub(".*>=\\s*([0-9.-]+).*", "\\1", entries), "0.0")
  stats::setNames(versions, sub("\\s*\\(.*", "", entries))
}

# Whether each is there, in a version that DESCRIPTION allows.
is_installed <- function(packages) {
  least <- dependencies(c("Imports", "LinkingTo", "Suggests"))
  is_there <- function(package) {
    nzchar(system.file(package = package)) &&
      all(utils::packageVersion(package) >= least[names(least) == package])
  }
  vapply(packages, is_there, NA)
}

# The output of a command, which is shown if it fails.
run_command <- function(command, arguments, ...) {
  log <- suppressWarnings(system2(command, arguments, stdout = TRUE, stderr = TRUE, ...))
  if (!is.null(attr(log, "status"))) {
    # A compiler's warnings can bury its errors.
    writeLines(union(grep("error: ", log, value = TRUE), utils::tail(log, 30)))
    stop(
      "this failed, for the reason above: ",
      command,
      " ",
      paste(arguments, collapse = " "),
      call. = FALSE
    )
  }
  invisible(log)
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

# Debian's packages come built. This does nothing elsewhere, without the right to install them, or
# if the variable WOODBURY_NO_APT is set.
install_from_debian <- function(packages) {
  is_root <- Sys.info()[["effective_user"]] == "root"
  if (!nzchar(Sys.which("apt-get")) || !is_root || nzchar(Sys.getenv("WOODBURY_NO_APT"))) {
    return(invisible())
  }
  is_listed <- function(package, command) {
    system(paste(command, package), ignore.stdout = TRUE, ignore.stderr = TRUE) == 0
  }
  packages <- Filter(function(package) !is_listed(package, "dpkg -s"), packages)
  if (length(packages) == 0) {
    return(invisible())
  }
  message("Updating apt's lists, as root, to look for ", toString(packages), ".")
  run_command("apt-get", "update")
  known <- Filter(function(package) is_listed(package, "apt-cache show"), packages)
  if (length(known) > 0) {
    message("Installing these system packages, and what they depend on: ", toString(known), ".")
    run_command(
      "apt-get",
      c("install -y --no-install-recommends", known),
      env = "DEBIAN_FRONTEND=noninteractive"
    )
  }
}

install_missing <- function(packages, library = writable_library()) {
  packages <- unique(packages)
  if (startsWith(R.home(), "/usr/lib/R")) {
    install_from_debian(sprintf("r-cran-%s", tolower(packages[!is_installed(packages)])))
  }
  missing <- packages[!is_installed(packages)]
  if (length(missing) == 0) {
    return(invisible())
  }
  repository <- getOption("repos")
  if (any(repository == "@CRAN@")) {
    repository <- utils::getCRANmirrors(local.only = TRUE)$URL[1]
  }
  message("Installing from CRAN into ", library, ": ", toString(missing), ".")
  logs <- tempfile("logs")
  # R's warnings name what is not available, and the logs say why a build failed.
  saved <- options(warn = 1)
  on.exit(options(saved))
  utils::install.packages(
    missing,
    library,
    repository,
    Ncpus = 2,
    quiet = TRUE,
    keep_outputs = logs
  )
  if (!all(is_installed(missing))) {
    for (log in lapply(dir(logs, full.names = TRUE), readLines)) {
      if (any(startsWith(log, "ERROR"))) writeLines(utils::tail(log, 30))
    }
    stop("could not install ", toString(missing[!is_installed(missing)]), call. = FALSE)
  }
}

# Installs the checkout, and what it needs to build and run.
install_woodbury <- function(library = writable_library()) {
  install_missing(names(dependencies(c("Imports", "LinkingTo"))))
  if (!nzchar(Sys.getenv("MAKEFLAGS"))) {
    Sys.setenv(MAKEFLAGS = "-j2")
  }
  message("Installing woodbury into ", library, "; the first build takes about two minutes.")
  run_command(file.path(R.home("bin"), "R"), c("CMD INSTALL -l", shQuote(library), "."))
}
