# Classed conditions, and the pieces of text that messages share.

abort <- function(..., class = NULL) {
  stop(errorCondition(paste0(...), class = c(class, "woodbury_error")))
}

warn <- function(...) {
  warning(warningCondition(paste0(...), class = "woodbury_warning"))
}

inform <- function(...) message(simpleMessage(paste0(..., "\n")))

# Runs foreign code, and says where an error in it came from.
explain_errors <- function(code, ...) {
  withCallingHandlers(code, error = function(error) {
    if (!inherits(error, "woodbury_error")) abort(..., ": ", conditionMessage(error))
  })
}

listing <- function(items, most = 6) {
  rest <- length(items) - most
  paste0(toString(utils::head(items, most)), if (rest > 0) paste0(" and ", rest, " more"))
}

ticked <- function(names) listing(paste0("`", names, "`"))

quoted <- function(values) listing(paste0("\"", values, "\""))

counted <- function(count, noun) {
  paste0(format(count, big.mark = ",", scientific = FALSE), " ", noun, if (count != 1) "s")
}

# A short account of an offending value.
describe <- function(value) {
  if (is.null(value)) {
    "NULL"
  } else if (is.object(value) || !is.atomic(value)) {
    paste0("an object of class ", class(value)[1])
  } else if (is.matrix(value)) {
    paste("a", nrow(value), "by", ncol(value), mode(value), "matrix")
  } else if (length(value) == 0) {
    "an empty vector"
  } else if (is.character(value)) {
    quoted(value)
  } else {
    listing(value)
  }
}

`%||%` <- function(value, fallback) if (is.null(value)) fallback else value
