# Refusing jobs that cannot fit, before they allocate.

first_number_in <- function(path) {
  line <- if (file.access(path, 4) == 0) readLines(path, 1, warn = FALSE)
  digits <- gsub("\\D", "", line)
  if (length(digits) == 1 && nzchar(digits)) as.numeric(digits) else Inf
}

# In GB.
memory_limit <- function() {
  limit <- getOption("woodbury.memory_limit")
  if (!is.null(limit)) {
    holds <- is.numeric(limit) && length(limit) == 1 && limit > 0
    return(c(check_rule(holds, limit, "options(woodbury.memory_limit)", "a positive number of GB")))
  }
  bytes <- min(
    1024 * first_number_in("/proc/meminfo"),
    first_number_in("/sys/fs/cgroup/memory.max"),
    first_number_in("/sys/fs/cgroup/memory/memory.limit_in_bytes")
  )
  if (is.finite(bytes)) 0.8 * bytes / 1e9 else 16
}

# `cells` counts doubles.
check_memory <- function(cells, job, way_out) {
  needed <- 8 * cells / 1e9
  if (needed < 0.1 && is.null(getOption("woodbury.memory_limit"))) {
    return(invisible())
  }
  limit <- memory_limit()
  if (needed > limit) {
    abort(
      job,
      " needs about ",
      signif(needed, 2),
      " GB of memory, and the limit is ",
      signif(limit, 2),
      " GB. ",
      way_out,
      ", or raise `options(woodbury.memory_limit = )`."
    )
  }
}
