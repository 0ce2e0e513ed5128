# Running pieces on future's workers as they would run here.

has_plan <- function() {
  asked <- isNamespaceLoaded("future") ||
    !is.null(getOption("future.plan")) ||
    nzchar(Sys.getenv("R_FUTURE_PLAN"))
  asked && requireNamespace("future", quietly = TRUE) && !inherits(future::plan(), "sequential")
}

# future finds what `read` needs from the user's workspace, and sends that along.
launch <- function(pieces, labels, read, task) {
  fold <- fold_pieces
  within <- in_setting
  setting <- current_setting()
  future::future(within(setting, fold(pieces, labels, read, task)), seed = NULL)
}

# What else a piece's rows can depend on.
current_setting <- function() {
  names <- c("na.action", "contrasts", "scipen", "OutDec", "encoding", "woodbury.vectorise")
  list(
    options = lapply(stats::setNames(nm = c(names, "woodbury.memory_limit")), getOption),
    directory = getwd(),
    zone = Sys.getenv("TZ", NA)
  )
}

in_setting <- function(setting, code) {
  before <- current_setting()
  on.exit(apply_setting(before))
  apply_setting(setting)
  code
}

apply_setting <- function(setting) {
  options(setting$options)
  # A worker on another machine has folders of its own.
  if (isTRUE(dir.exists(setting$directory %||% ""))) {
    setwd(setting$directory)
  }
  if (is.na(setting$zone)) Sys.unsetenv("TZ") else Sys.setenv(TZ = setting$zone)
}
