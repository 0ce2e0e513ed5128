# A short way to the rows that replay_design() gives. Optimisation loops predict single rows
# thousands of times, mostly from finite numbers that need no conversion. Each function here returns
# NULL for any other data, and leaves the errors to the long way.

# Beyond this, the long way's threaded check for finite values is the faster one.
most_plain_rows <- 1000

replay_plain <- function(design, data, needed) {
  if (inherits(data, "data.frame")) {
    count <- .row_names_info(data, 2L)
    names <- if (.row_names_info(data) > 0) attr(data, "row.names")
    values <- if (count <= most_plain_rows) plain_frame_values(design, data, needed, count)
  } else if (
    is.matrix(data) && is.double(data) && !is.object(data) && dim(data)[1] <= most_plain_rows
  ) {
    count <- dim(data)[1]
    names <- usable_names(dimnames(data)[[1]])
    values <- if (is.finite(sum(data))) plain_matrix_values(design, data)
  } else {
    return(NULL)
  }
  if (is.null(values) || count == 0 || anyNA(match(needed, names(values)))) {
    return(NULL)
  }
  labels <- names(design$variables)
  for (label in labels[is.na(match(labels, names(values)))]) {
    values[[label]] <- placeholder(design$variables[[label]], count)
  }
  list(count = count, given = count, values = values, sources = list(), names = names)
}

plain_frame_values <- function(design, data, needed, count) {
  if (anyNA(match(needed, design$plain)) || anyDuplicated.default(names(data))) {
    return(NULL)
  }
  values <- .subset(data, needed)
  for (k in seq_along(values)) {
    value <- values[[k]]
    if (!is.numeric(value) || !is.null(attributes(value)) || length(value) != count) {
      return(NULL)
    }
    values[[k]] <- value <- as.double(value)
    if (!is.finite(sum(value))) {
      return(NULL)
    }
  }
  values
}

# Only for a fit to a matrix, with the columns in the same order.
plain_matrix_values <- function(design, data) {
  gathered <- design$variables[[gathered_label]]
  trained <- gathered %||% design$matrix_columns
  given <- dimnames(data)[[2]]
  same_order <- is.null(given) || is.null(trained$names) || identical(given, trained$names)
  if (is.null(trained) || dim(data)[2] != trained$width || !same_order) {
    return(NULL)
  }
  if (!is.null(gathered)) {
    return(stats::setNames(list(data), gathered_label))
  }
  dimnames(data) <- NULL
  values <- vector("list", trained$width)
  for (j in seq_along(values)) {
    values[[j]] <- data[, j]
  }
  stats::setNames(values, trained$labels)
}
