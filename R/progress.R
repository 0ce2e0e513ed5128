# A progress bar for long fits in interactive sessions.

progress <- list2env(list(active = FALSE), parent = emptyenv())

seconds_now <- function() proc.time()[["elapsed"]]

with_progress <- function(
  code,
  shown = interactive() && !isFALSE(getOption("woodbury.progress")),
  delay = 2
) {
  if (!shown || progress$active) {
    return(code)
  }
  list2env(list(active = TRUE, from = seconds_now() + delay, done = 0, drawn = FALSE), progress)
  on.exit({
    if (progress$drawn) {
      cat("\r", strrep(" ", 50), "\r", sep = "", file = stderr())
    }
    progress$active <- FALSE
  })
  code
}

# A search does not know how many steps it needs, so each step fills a share of what is left.
progress_step <- function(share) {
  if (!progress$active || seconds_now() < progress$from) {
    return(invisible())
  }
  progress$done <- progress$done + share * (1 - progress$done)
  progress$drawn <- TRUE
  filled <- round(30 * progress$done)
  cat(
    "\rFitting [",
    strrep("=", filled),
    strrep(" ", 30 - filled),
    "]",
    sep = "",
    file = stderr()
  )
}
