# Runs woodbury beside its peers, under R's reference BLAS and under OpenBLAS, on Debian or Ubuntu.
# Prints Markdown tables and draws docs/benchmark.png. Run it from the top of the checkout.
#
# Usage: Rscript tools/benchmark/run.R [--data=FOLDER] [--jobs=PATTERN] [--patience=S] [--gpboost]
#   --data      a folder with any of uci_kin8nm, uci_concrete, heaton_satellite, kin40k and
#               oil_train as CSV files; other jobs use generated data
#   --patience  seconds after which to give up on a peer (default 600)
#   --gpboost   install and run that peer too, which is a long compile
source("tools/benchmark/jobs.R")
source("tools/install.R")

option <- function(name, default) {
  given <- grep(paste0("^--", name, "="), commandArgs(TRUE), value = TRUE)
  if (length(given) > 0) sub("^[^=]*=", "", given[1]) else default
}
patience <- as.numeric(option("patience", 600))
jobs <- jobs[grep(option("jobs", ""), names(jobs))]
peers <- c("hetGP", "DiceKriging", "GpGp", if ("--gpboost" %in% commandArgs(TRUE)) "gpboost")

libraries <- file.path("/usr/lib", system2("gcc", "-print-multiarch", stdout = TRUE))
preloads <- c(
  reference = paste(
    file.path(libraries, c("blas/libblas.so.3", "lapack/liblapack.so.3")),
    collapse = " "
  ),
  OpenBLAS = paste(
    file.path(libraries, "openblas-pthread", c("libblas.so.3", "liblapack.so.3")),
    collapse = " "
  )
)
install_from_debian(c("libopenblas0-pthread", "r-bioc-pcamethods"))
peer_library <- file.path(tools::R_user_dir("woodbury", "cache"), "peers")
use_library(peer_library)
# GpGp only suggests fields, but needs it to fit.
install_missing(c(peers, "fields"), peer_library)

# The words that measure.R prints, or NULL if it ran out of patience.
measure <- function(job, runner, blas, share = 1, threads = 2) {
  output <- suppressWarnings(system2(
    file.path(R.home("bin"), "Rscript"),
    shQuote(c("tools/benchmark/measure.R", job, runner, option("data", ""), share, threads)),
    stdout = TRUE,
    env = paste0("LD_PRELOAD=", shQuote(preloads[[blas]])),
    timeout = if (runner == "woodbury") 0 else patience
  ))
  status <- c(attr(output, "status"), 0)[1]
  if (!status %in% c(0, 124)) {
    stop(runner, " failed on ", job, call. = FALSE)
  }
  if (status == 0) scan(text = output[length(output)], what = "", quiet = TRUE)
}
seconds_of <- function(...) as.numeric(measure(...)[1])
table_row <- function(...) cat("|", paste(c(...), collapse = " | "), "|\n")
table_head <- function(...) {
  cat("\n")
  table_row(...)
  cat("|", strrep("---|", ...length()), "\n", sep = "")
}

theirs <- as.numeric(measure("algebra", "R", "OpenBLAS"))
ours <- as.numeric(measure("algebra", "woodbury", "reference"))
cat("One floor is", theirs[3], "s.\n")
table_head("GFLOP/s at size 2000", "woodbury", "OpenBLAS")
table_row("product", round(16 / c(ours[1], theirs[1])))
table_row("Cholesky", round(8 / 3 / c(ours[2], theirs[2])))

table_head(
  "Job",
  "Package",
  "Reference BLAS, s",
  "OpenBLAS, s",
  "Times slower",
  "Peak MB",
  "Accuracy"
)
times <- NULL
for (job in names(jobs)) {
  for (runner in setdiff(names(jobs[[job]]$runners), setdiff("gpboost", peers))) {
    runs <- lapply(names(preloads), measure, job = job, runner = runner)
    stopped <- lengths(runs) == 0
    seconds <- vapply(runs, function(run) as.numeric(c(run, patience)[1]), 0)
    if (runner == "woodbury") {
      own <- seconds
    }
    marks <- ifelse(stopped, "> ", "")
    last <- c(Filter(length, rev(runs)), list(NULL))[[1]]
    table_row(
      if (runner == "woodbury") job else "",
      runner,
      paste0(marks, signif(seconds, 3)),
      if (runner == "woodbury") "" else paste0(marks, signif(seconds / own, 2), collapse = " / "),
      if (is.null(last)) {
        c("", "")
      } else {
        c(
          round(as.numeric(last[2])),
          paste(gsub("_", " ", last[4]), signif(as.numeric(last[3]), 3))
        )
      }
    )
    times <- rbind(
      times,
      data.frame(job, runner, blas = names(preloads), seconds, ratio = seconds / own, stopped)
    )
  }
}

table_head("Job", "Floors", "Gain from the second thread", "Growth from a tenth of the rows")
for (job in names(jobs)) {
  own <- times$seconds[times$job == job][2]
  others <- c(
    seconds_of(job, "woodbury", "OpenBLAS", threads = 1),
    seconds_of(job, "woodbury", "OpenBLAS", share = 0.1)
  )
  table_row(job, signif(c(own / theirs[3], others[1] / own, own / others[2]), 2))
}

peer_times <- times[times$runner != "woodbury", ]
if (nrow(peer_times) > 0) {
  labels <- paste0(peer_times$job, ": ", peer_times$runner)
  height <- match(labels, rev(unique(labels)))
  colours <- c(reference = "#D55E00", OpenBLAS = "#0072B2")
  png("docs/benchmark.png", 1200, 620, res = 130)
  par(mar = c(4, 20, 2, 1), cex = 0.85)
  plot(
    c(1, 1.3 * max(peer_times$ratio)),
    range(height) + c(-0.5, 0.5),
    type = "n",
    log = "x",
    yaxt = "n",
    bty = "n",
    xlab = "Peer's time over woodbury's",
    ylab = ""
  )
  abline(h = height, v = 10, col = "grey85")
  mtext(unique(labels), 2, at = unique(height), las = 1, cex = 0.8)
  points(
    peer_times$ratio,
    height + ifelse(peer_times$blas == "reference", 0.12, -0.12),
    pch = ifelse(peer_times$stopped, 1, 16),
    col = colours[peer_times$blas],
    cex = 1.3
  )
  legend(
    "top",
    c("Reference BLAS", "OpenBLAS", "Stopped early: a lower bound"),
    col = c(colours, "black"),
    pch = c(16, 16, 1),
    horiz = TRUE,
    bty = "n",
    inset = -0.08,
    xpd = NA,
    text.width = NA
  )
  invisible(dev.off())
}
