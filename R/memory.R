# Refusing jobs that cannot fit, before they allocate.

lines_of <- function(path) {
  if (file.access(path, 4) == 0) readLines(path, warn = FALSE) else character()
}

# Inf if there is none, as for "max" or "unlimited".
first_number_in <- function(lines) {
  min(as.numeric(regmatches(lines, regexpr("[0-9]+", lines))), Inf)
}

# In bytes: the least limit of the process's own control group and those above it, in either
# version.
control_group_limit <- function(groups = lines_of("/proc/self/cgroup"), root = "/sys/fs/cgroup") {
  own <- sub("^[^:]*:[^:]*:", "", grep("^[^:]*:(|[^:]*memory[^:]*):", groups, value = TRUE))
  folders <- lapply(strsplit(own, "/", fixed = TRUE), Reduce, f = file.path, accumulate = TRUE)
  folders <- unique(c("", unlist(folders)))
  files <- c(
    paste0(root, folders, "/memory.max"),
    paste0(root, "/memory", folders, "/memory.limit_in_bytes")
  )
  first_number_in(unlist(lapply(files, lines_of)))
}

machine_bytes <- function() {
  min(
    1024 * first_number_in(utils::head(lines_of("/proc/meminfo"), 1)),
    first_number_in(grep(
      "^Max (address space|data size)",
      lines_of("/proc/self/limits"),
      value = TRUE
    )),
    control_group_limit()
  )
}

# Those files are read once, as the limit is asked for at every call to the core.
machine <- new.env(parent = emptyenv())

# In GB.
memory_limit <- function() {
  limit <- getOption("woodbury.memory_limit")
  if (!is.null(limit)) {
    holds <- is.numeric(limit) && length(limit) == 1 && limit > 0
    return(c(check_rule(holds, limit, "options(woodbury.memory_limit)", "a positive number of GB")))
  }
  bytes <- machine$bytes <- machine$bytes %||% machine_bytes()
  # R's own limit is in MiB.
  min(if (is.finite(bytes)) 0.8 * bytes / 1e9 else 16, 0.8 * mem.maxVSize() * 2^20 / 1e9)
}

most_cells <- function() memory_limit() * 1e9 / 8

# `cells` counts doubles.
check_memory <- function(cells, job, way_out) {
  if (cells > most_cells()) {
    abort(memory_message(cells, job, way_out))
  }
}

memory_message <- function(cells, job, way_out) {
  paste0(
    job,
    " needs about ",
    signif(8 * cells / 1e9, 2),
    " GB of memory, and the limit is ",
    signif(memory_limit(), 2),
    " GB. ",
    way_out,
    ", or raise `options(woodbury.memory_limit = )`."
  )
}

# For a solver that the core refuses.
solver_memory_message <- function(refusal) {
  approximate <- "Use `method = vecchia()` or `inducing()`"
  words <- switch(
    refusal$method,
    exact = ,
    kronecker = c("An exact fit on", approximate),
    vecchia = c("A Vecchia fit on", "Use fewer `neighbours`, or `inducing()`"),
    inducing = c("A fit with these inducing points on", "Use fewer `points`, or `vecchia()`"),
    terms = c("This fit to", "Use fewer rows"),
    c("This fit to", approximate)
  )
  memory_message(refusal$cells, paste(words[1], counted(refusal$count, "row")), words[2])
}
