# Runs woodbury beside its peers, under R's reference BLAS and under OpenBLAS, on Debian or Ubuntu.
# Installs the checkout and the peers, and prints Markdown tables. Run it from the top of the
# checkout, on an idle machine.
#
# Usage: Rscript tools/benchmark/run.R [OPTION]...
#   --data=FOLDER     holds any of uci_kin8nm, uci_concrete, heaton_satellite, kin40k and oil_train
#                     as CSV files; the other jobs use generated data
#   --jobs=PATTERN    runs only the jobs whose names match
#   --patience=S      gives up on a peer after so many seconds (default 600)
#   --plot=FILE       draws the ratios as a PNG
#   --gpboost         installs and runs that peer too, which is a long compile
source("tools/benchmark/jobs.R")
source("tools/benchmark/plot.R")
source("tools/install.R")

arguments <- commandArgs(TRUE)
unknown <- arguments[!grepl("^--(gpboost$|(data|jobs|patience|plot)=)", arguments)]
option <- function(name, default = "") {
  given <- grep(paste0("^--", name, "="), arguments, value = TRUE)
  if (length(given) > 0) sub("^[^=]*=", "", given[1]) else default
}
patience <- as.numeric(option("patience", 600))
jobs <- jobs[grep(option("jobs"), names(jobs))]
stopifnot(
  "the options are --data=, --jobs=, --patience=, --plot= and --gpboost" = length(unknown) == 0,
  "--data must be a folder" = option("data") == "" || dir.exists(option("data")),
  "--jobs must match a job" = length(jobs) > 0,
  "--patience must be at least a second" = isTRUE(patience >= 1)
)
skipped <- if (!"--gpboost" %in% arguments) "gpboost"

use_library(tempfile("library"))
install_woodbury()
runners <- setdiff(unlist(lapply(jobs, function(job) names(job$runners))), c("woodbury", skipped))
peers <- unique(vapply(runners, runner_package, ""))
if ("pcaMethods" %in% peers) {
  install_from_debian("r-bioc-pcamethods")
}
peer_library <- file.path(tools::R_user_dir("woodbury", "cache"), "peers")
use_library(peer_library)
# GpGp only suggests fields, but needs it to fit.
install_missing(c(peers, if ("GpGp" %in% peers) "fields"), peer_library)

# Installing OpenBLAS would make it the whole system's BLAS, so both libraries are only unpacked.
unpacked <- tempfile("blas")
dir.create(unpacked)
message("Unpacking both BLAS libraries into ", unpacked, ".")
download <- "apt-get download libblas3 liblapack3 libopenblas0-pthread"
unpack <- "for file in *.deb; do dpkg-deb -x $file .; done"
run_command("sh", c("-ec", shQuote(paste("cd", shQuote(unpacked), ";", download, ";", unpack))))
libraries <- file.path(unpacked, "usr/lib", system2("gcc", "-print-multiarch", stdout = TRUE))
preloads <- list(
  reference = file.path(libraries, c("blas/libblas.so.3", "lapack/liblapack.so.3")),
  OpenBLAS = file.path(
    libraries,
    "openblas-pthread",
    c("libopenblas.so.0", "libblas.so.3", "liblapack.so.3")
  )
)
# The loader only warns of a missing one, and both columns would then show the same library.
stopifnot("both BLAS libraries must have been unpacked" = file.exists(unlist(preloads)))

# What measure.R saved. A peer that is stopped has only the `seconds` that its timed part had run
# for, and one that fails has NA there.
measure <- function(job, runner, blas, share = 1, threads = 2) {
  file <- tempfile()
  is_peer <- runner != "woodbury" && job != "algebra"
  deadline <- Sys.time() + patience
  status <- suppressWarnings(system2(
    file.path(R.home("bin"), "Rscript"),
    shQuote(c("tools/benchmark/measure.R", file, job, runner, option("data"), share, threads)),
    stdout = FALSE,
    env = paste0("LD_PRELOAD=", shQuote(paste(preloads[[blas]], collapse = " "))),
    timeout = if (is_peer) ceiling(patience) else 0
  ))
  if (status != 0 && !is_peer) {
    stop(runner, " failed on ", job, call. = FALSE)
  }
  if (!status %in% c(0, 124)) {
    return(list(seconds = NA_real_))
  }
  found <- if (file.exists(file)) readRDS(file) else list(started = deadline)
  if (is.null(found$started)) {
    return(found)
  }
  list(seconds = max(0, floor(as.numeric(deadline - found$started, units = "secs"))))
}

table_row <- function(...) cat("|", paste(c(...), collapse = " | "), "|\n")
table_head <- function(...) {
  cat("\n")
  table_row(...)
  cat("|", strrep("---|", ...length()), "\n", sep = "")
}
figures <- function(values, digits, stopped, absent) {
  ifelse(is.na(values), absent, paste0(ifelse(stopped, "> ", ""), signif(values, digits)))
}

theirs <- measure("algebra", "R", "OpenBLAS")
ours <- measure("algebra", "woodbury", "reference")
versions <- vapply(peers, function(peer) format(utils::packageVersion(peer)), "")
cat("Peers: ", toString(paste(peers, versions)), ".\n", sep = "")
cat("One floor is", theirs$floor, "s.\n")
table_head("GFLOP/s at size 2000", "woodbury", "OpenBLAS")
table_row("product", round(16 / c(ours$product, theirs$product)))
table_row("Cholesky", round(8 / 3 / c(ours$cholesky, theirs$cholesky)))

table_head("Job", "Package", "Reference BLAS, s", "OpenBLAS, s", "Ratio", "Peak MB", "Accuracy")
times <- NULL
for (job in names(jobs)) {
  for (runner in setdiff(names(jobs[[job]]$runners), skipped)) {
    fast <- measure(job, runner, "OpenBLAS")
    # The slower library can take five times as long, which would only be stopped.
    is_tried <- runner == "woodbury" || isTRUE(length(fast) > 1 && fast$seconds < patience / 5)
    slow <- if (is_tried) measure(job, runner, "reference") else list(seconds = NA_real_)
    absent <- c(if (is_tried) "failed" else "not run", "failed")
    runs <- list(slow, fast)
    seconds <- vapply(runs, `[[`, 0, "seconds")
    stopped <- lengths(runs) == 1
    is_peer <- runner != "woodbury"
    if (!is_peer) {
      own <- seconds
    }
    last <- runs[[max(1, which(!stopped))]]
    table_row(
      if (is_peer) "" else job,
      runner,
      figures(seconds, 3, stopped, absent),
      if (is_peer) paste(figures(seconds / own, 2, stopped, "-"), collapse = " / ") else "",
      if (all(stopped)) "" else round(last$megabytes),
      if (all(stopped)) "" else toString(paste(names(last$score), signif(last$score, 3)))
    )
    ratio <- seconds / own
    times <- rbind(times, data.frame(job, runner, blas = names(preloads), seconds, ratio, stopped))
  }
}

table_head("Job", "Floors", "Gain from the second thread", "Growth from a tenth of the rows")
for (job in names(jobs)) {
  # Timed again, so that a drift in the machine's speed does not enter the ratios.
  seconds <- function(...) measure(job, "woodbury", "OpenBLAS", ...)$seconds
  own <- seconds()
  ratios <- c(own / theirs$floor, seconds(threads = 1) / own, own / seconds(share = 0.1))
  table_row(job, signif(ratios, 2))
}

shown <- times[which(times$runner != "woodbury" & times$ratio > 0), ]
if (option("plot") != "" && nrow(shown) > 0) {
  plot_ratios(shown, option("plot"))
}
