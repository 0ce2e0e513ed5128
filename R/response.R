# From a response as users have it to one number a row, which is all that other layers see.
#
# Two levels become 0 and 1, and more become 1, 2, ..., with their names in the design's `classes`.
# Successes and failures become a share, whose trials multiply the row's weight. A censored value
# becomes its limit, or its interval's middle, with both limits in a further value.

limits_label <- ".limits"
censored_columns <- c(".from", ".to", ".censoring")
counting_columns <- c(".entry", ".exit", ".event")
# It stands for the logarithm of no exposure.
least_offset <- -700

takes <- function(design, form) {
  forms <- if (!is.null(design$family)) families[[design$family]]$takes
  length(forms) > 0 && any(form %in% forms)
}

level_forms <- c("two_levels", "ordered_levels", "levels")

under_family <- function(design) {
  name <- if (is.null(design$power)) design_family(design) else "box_cox"
  paste0("Under `", families[[name]]$typed, "`, ")
}

# Finite numbers, with survival's codes for an interval: 0 right, 1 none, 2 left and 3 both.
censored_matrix <- function(column, name) {
  type <- attr(column, "type")
  if (type == "counting") {
    return(matrix(unclass(column), ncol = 3, dimnames = list(NULL, counting_columns)))
  }
  if (!type %in% c("right", "left", "interval")) {
    abort(
      "`",
      name,
      "` must be censored on the left, the right or in an interval, not \"",
      type,
      "\"."
    )
  }
  values <- unclass(column)
  status <- values[, ncol(values)]
  codes <- if (type == "left") 2 - status else status
  upper <- ifelse(codes == 3, values[, 2], values[, 1])
  matrix(c(values[, 1], upper, codes), ncol = 3, dimnames = list(NULL, censored_columns))
}

# Surv() makes a start that is not before its stop missing, and the row would only be left out.
check_entries <- function(variables, values, columns, env) {
  variable <- if (length(variables) > 0) variables[[1]]
  if (!identical(variable$names, counting_columns) || call_name(variable$call) != "Surv") {
    return(invisible())
  }
  starts <- as_numbers(eval(match.call(survival::Surv, variable$call)$time, columns, env))
  bad <- which(is.na(values[[1]][, 1]) & !is.na(starts))[1]
  if (!is.na(bad)) {
    abort(
      "In `",
      names(variables),
      "` each stop must be after its start, but row ",
      bad,
      " starts at ",
      starts[bad],
      " and stops at ",
      values[[1]][bad, 2],
      "."
    )
  }
}

# The design with its `family`, and the `values` with a response of a form that the family takes.
describe_response <- function(design, values, family) {
  label <- design$response
  variable <- design$variables[[label]]
  has_entries <- identical(variable$names, counting_columns)
  is_censored <- has_entries || identical(variable$names, censored_columns)
  design$family <- if (is_censored && has_exact_sites(family$name)) "censored" else family$name
  check_censoring(design, is_censored, has_entries)
  has_levels <- !is.null(variable$levels)
  if (takes(design, "ordered_levels") && !isTRUE(variable$ordered)) {
    abort(under_family(design), "`", label, "` must be an ordered factor. Use `ordered()`.")
  }
  if (takes(design, "levels") && !has_levels) {
    abort(under_family(design), "`", label, "` must be a factor. Use `factor()`.")
  }
  is_kept <- is_censored ||
    has_levels && takes(design, level_forms) ||
    variable$width == 2 && takes(design, "two_columns")
  if (!is_kept && variable$width > 1) {
    design <- describe_responses(design)
  } else if (!is_kept) {
    if (isTRUE(variable$logical) && isTRUE(family$is_default)) {
      warn("`", label, "` is logical, but is fitted as numbers. Give `family = binomial()`.")
    }
    advice <- " For classes, give a `family` such as `binomial()` or `family_categorical()`."
    values[[label]] <- single_numbers(values[[label]], variable, label, advice)
    design$variables[[label]][c("levels", "logical", "ordered")] <- NULL
  }
  list(design = design, values = values)
}

check_censoring <- function(design, is_censored, has_entries) {
  problem <- if (has_entries && !takes(design, "entry")) {
    "cannot have a start and a stop. That needs `family_cox()`"
  } else if (is_censored && !takes(design, "censored")) {
    "cannot be censored. That needs `gaussian()`, `family_weibull()` or `family_cox()`"
  } else if (!is_censored && takes(design, "entry")) {
    "must be `Surv(time, event)` or `Surv(start, stop, event)`"
  }
  if (!is.null(problem)) {
    abort(under_family(design), "`", design$response, "` ", problem, ".")
  }
}

# A row with no exposure and no count says nothing, and has a mean of zero.
without_exposure <- function(design, rows, has_response = TRUE) {
  for (label in if (length(design$offsets) > 0 && takes(design, "exposure")) design$offsets) {
    none <- which(rows$values[[label]] == -Inf)
    bad <- if (has_response) none[which(rows$values[[design$response]][none] > 0)]
    if (length(bad) > 0) {
      abort(
        "`",
        label,
        "` gives no exposure in row ",
        row_names(rows)[bad[1]],
        ", but `",
        design$response,
        "` is positive there."
      )
    }
    if (length(none) > 0) rows$values[[label]][none] <- least_offset
  }
  rows
}

# Classes take time in the square of their number, or more.
most_classes <- 500

# Beyond a few dozen, unordered classes with under two rows each are identifiers.
check_class_count <- function(design, rows) {
  count <- length(design$classes)
  if (takes(design, "two_levels")) {
    return(invisible())
  }
  if (count > most_classes || takes(design, "levels") && count > max(50, rows / 2)) {
    abort(
      under_family(design),
      "`",
      design$response,
      "` may have at most ",
      most_classes,
      " classes, with several rows in each, but has ",
      format(count, big.mark = ","),
      if (is.finite(rows)) paste(" in", counted(rows, "row")),
      ". Is it an identifier or a measurement?"
    )
  }
}

# `count` is the number of rows.
settle_classes <- function(design, count) {
  if (!is.null(design$response) && takes(design, level_forms)) {
    design$classes <- design$variables[[design$response]]$levels
    check_class_count(design, count)
  }
  if (takes(design, "two_levels") && length(design$classes) > 2) {
    abort(
      under_family(design),
      "`",
      design$response,
      "` must have two levels, but has ",
      quoted(design$classes),
      ". Use `family_categorical()` or `family_ordinal()`."
    )
  }
  design
}

abort_response <- function(design, rows, rule, shown, row) {
  abort(
    under_family(design),
    "`",
    design$response,
    "` must hold ",
    rule,
    ", but is ",
    shown,
    " in row ",
    row_names(rows)[row],
    "."
  )
}

# For complete rows.
read_response <- function(design, rows) {
  if (!is.null(design$power)) {
    check_positive(design, rows)
  }
  if (has_exact_sites(design$family)) {
    return(rows)
  }
  value <- rows$values[[design$response]]
  rows <- if (is.factor(value)) {
    read_classes(design, rows, value)
  } else if (takes(design, "censored") && is.matrix(value)) {
    read_limits(design, rows, value)
  } else if (is.matrix(value) && ncol(value) == 2) {
    read_trials(design, rows, value)
  } else {
    rows
  }
  if (takes(design, "exposure") && length(design$offsets) > 0) {
    is_exposed <- do.call(pmin, unname(rows$values[design$offsets])) > least_offset
    if (!all(is_exposed)) rows$weights <- row_weights(rows) * is_exposed
  }
  check_allowed(design, rows)
  rows
}

check_allowed <- function(design, rows) {
  family <- families[[design$family]]
  value <- rows$values[[design$response]]
  bad <- if (!is.null(family$allows)) which(!family$allows(value, rows$weights %||% 1))
  bad <- bad[row_weights(rows)[bad] > 0]
  if (length(bad) > 0) {
    abort_response(design, rows, family$rule, format(value[bad[1]], digits = 10), bad[1])
  }
}

read_classes <- function(design, rows, value) {
  codes <- match(levels(value), design$classes)[value]
  bad <- which(is.na(codes))[1]
  if (!is.na(bad)) {
    rule <- paste0("the classes that were fitted (", quoted(design$classes), ")")
    abort_response(design, rows, rule, quoted(as.character(value[bad])), bad)
  }
  rows$values[[design$response]] <- codes - as.double(takes(design, "two_levels"))
  rows
}

read_trials <- function(design, rows, value) {
  bad <- which(rowSums(value < 0 | !is_whole(value)) > 0)[1]
  if (!is.na(bad)) {
    abort_response(design, rows, families$poisson$rule, listing(value[bad, ]), bad)
  }
  trials <- unname(rowSums(round(value)))
  rows$values[[design$response]] <- unname(round(value[, 1])) / pmax(trials, 1)
  rows$weights <- row_weights(rows) * trials
  rows
}

has_trials <- function(design) {
  takes(design, "two_columns") && design$variables[[design$response]]$width == 2
}

# Each new row's trials, or NULL if its columns do not settle them. `cbind(k, n - k)` needs only
# `n`, which shows in totals that stay the same whatever stands in for the unknown outcomes.
new_trials <- function(design, data) {
  variable <- design$variables[[design$response]]
  data <- as.list(as_new_data(design, data, "newdata"))
  given <- data[intersect(variable$sources, names(data))]
  if (length(given) == 0) {
    return(NULL)
  }
  totals <- lapply(0:1, function(stand_in) {
    columns <- lapply(stats::setNames(nm = variable$sources), function(name) {
      column <- clean_column(given[[name]] %||% rep(NA, NROW(given[[1]])), name)
      replace(column, is.na(column), stand_in)
    })
    quietly(unname(rowSums(eval(variable$call, columns, design$env))))
  })
  is_known <- totals[[1]] == totals[[2]]
  bad <- totals[[1]][is_known & (totals[[1]] < 0 | !is_whole(totals[[1]]))]
  check_rule(length(bad) == 0, bad, design$response, "a whole number of trials in `newdata`")
  if (any(is_known)) ifelse(is_known, totals[[1]], 1)
}

read_limits <- function(design, rows, value) {
  codes <- value[, 3]
  if (identical(design$variables[[design$response]]$names, counting_columns)) {
    rows$values[[entry_label]] <- value[, 1]
    value[, 1] <- value[, 2]
  }
  bad <- which(
    codes > 1 &
      takes(design, "entry") |
      takes(design, "times") & !takes(design, "entry") & value[, 1] < 0
  )[1]
  if (!is.na(bad)) {
    rule <- if (takes(design, "entry")) {
      "times that are censored only on the right"
    } else {
      "positive times"
    }
    abort_response(design, rows, rule, if (takes(design, "entry")) "not" else value[bad, 1], bad)
  }
  rows$values[[limits_label]] <- cbind(
    replace(value[, 1], codes == 2, -Inf),
    replace(value[, 2], codes == 0, Inf)
  )
  rows$values[[design$response]] <- (value[, 1] + value[, 2]) / 2
  rows
}

check_not_degenerate <- function(design, rows) {
  value <- rows$values[[design$response]]
  # No successes in some trials is an answer, but one level alone does not say which outcome it is.
  has_one_class <- is_factor_response(design) && all(value == value[1])
  limits <- rows$values[[limits_label]]
  shown <- if (!is.null(limits) && any(colSums(is.finite(limits)) == 0)) {
    "censored on the same side"
  } else if (has_one_class) {
    quoted(as.character(as_classes(design, value[1])))
  }
  if (!is.null(shown)) {
    abort(under_family(design), "`", design$response, "` must not be ", shown, " in every row.")
  }
}

# Numbers from read_classes() as a factor again.
as_classes <- function(design, codes) {
  structure(
    as.integer(codes + takes(design, "two_levels")),
    names = names(codes),
    levels = design$classes %||% c("0", "1"),
    class = c(if (isTRUE(design$variables[[design$response]]$ordered)) "ordered", "factor")
  )
}

# As the core reads them: the `response` and, if it is censored, the `uppers` that it lies below.
outcomes_of <- function(design, rows) {
  limits <- rows$values[[limits_label]]
  if (is.null(limits)) {
    return(list(response = to_power(rows$values[[design$response]], design$power)))
  }
  list(response = limits[, 1], uppers = limits[, 2])
}

is_factor_response <- function(design) {
  !is.null(design$classes) && !design$variables[[design$response]]$logical
}

# For model.frame(). Shares stay, as their trials are in the weights.
response_as_given <- function(design, rows) {
  values <- rows$values[[design$response]]
  limits <- rows$values[[limits_label]]
  if (!is.null(limits) && requireNamespace("survival", quietly = TRUE)) {
    if (!takes(design, "entry")) {
      return(survival::Surv(limits[, 1], limits[, 2], type = "interval2"))
    }
    times <- list(rows$values[[entry_label]], limits[, 1], is.finite(limits[, 2]))
    do.call(survival::Surv, Filter(length, times))
  } else if (is_factor_response(design)) {
    as_classes(design, values)
  } else if (!is.null(design$classes)) {
    as.logical(as_classes(design, values))
  } else {
    values
  }
}
