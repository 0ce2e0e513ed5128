# What summary() says when a normal model's held-out residuals show that it is wrong.

# Together the tests are wrong under 3 times in 100.
spread_test_size <- 0.02
serial_test_size <- 0.01
# What is smaller than this moves no interval by much, however plainly many rows show it.
least_spread_ratio <- 1.4
least_serial_correlation <- 0.2

# From the leave-one-out `scores` of the active rows.
residual_notes <- function(fit, scores) {
  errors <- normal_scores(scores)
  if (
    !has_exact_sites(fit$model$family) ||
      sum(is.finite(errors)) < 20 ||
      isTRUE(fit$model$noise_free)
  ) {
    return(NULL)
  }
  c(spread_note(fit, errors, scores$mean), serial_note(fit, errors))
}

# By ranks, so that heavy tails are not taken for a change in spread. Its `p` is the probability
# that the sizes would differ so between the thirds, or the levels, of a `column`.
spread_test <- function(column, sizes) {
  is_level <- column_type(column) == "levels"
  ranks <- if (!is_level) rank(as_numbers(column))
  groups <- factor(if (is_level) column else ceiling(3 * ranks / length(ranks)))
  if (!nlevels(groups) %in% 2:50) {
    return(c(p = 1, ratio = 1, rises = FALSE))
  }
  scores <- stats::qnorm((1 + rank(sizes) / (length(sizes) + 1)) / 2)
  scores <- c(scale(scores))
  counts <- tabulate(groups)
  between <- stats::pchisq(
    sum(rowsum(scores, groups)^2 / counts),
    length(counts) - 1,
    lower.tail = FALSE
  )
  trend <- if (is_level) 0 else stats::cor(ranks, scores) * sqrt(length(ranks) - 1)
  means <- c(rowsum(sizes, groups)) / counts
  p <- if (is_level) between else 2 * min(between, 2 * stats::pnorm(-abs(trend)))
  c(p = p, ratio = max(means) / min(means), rises = trend > 0)
}

spread_note <- function(fit, errors, fitted) {
  rows <- active_rows(fit$rows)
  used <- which(is.finite(errors))
  used <- used[evenly_spaced(length(used), 20000)]
  names <- utils::head(sources_of(fit$design, input_labels(fit$design)), 50)
  columns <- Filter(
    function(column) is.atomic(column) && NCOL(column) == 1,
    source_columns(rows, names)
  )
  tests <- vapply(
    c(list(fitted), columns),
    function(own) spread_test(own[used], abs(errors[used])),
    numeric(3)
  )
  is_plain <- tests["p", ] < spread_test_size / ncol(tests) & tests["ratio", ] > least_spread_ratio
  is_plain <- is_plain & !is.na(is_plain)
  if (!any(is_plain)) {
    return(NULL)
  }
  input <- names(columns)[which.min(tests["p", -1])]
  has_power <- is.null(fit$design$power) && all(rows$values[[fit$design$response]] > 0)
  advice <- c(
    if (is_plain[1] && tests["rises", 1] && has_power) "`family = family_box_cox()`",
    if (length(input) > 0) paste0("`noise_sd = ~", deparse(as.name(input), backtick = TRUE), "`")
  )
  paste0(
    "The residuals' spread changes ",
    signif(max(tests["ratio", is_plain]), 2),
    "-fold with ",
    if (is_plain[1]) "the fitted value" else ticked(input),
    if (length(advice) > 0) paste0(". Try ", paste(advice, collapse = " or ")),
    "."
  )
}

# Held-out residuals of a right model are, if anything, anticorrelated.
serial_note <- function(fit, errors) {
  time <- tryCatch(time_input(fit, ""), woodbury_error = function(error) NULL)
  if (is.null(time) || !has_units(time$values) && !is_evenly_spaced(time$values)) {
    return(NULL)
  }
  series <- find_series(fit, time)
  times <- as_numbers(time$values)
  order <- order(series$number, times)
  errors <- c(scale(errors))[order]
  is_pair <- diff(series$number[order]) == 0 & diff(times[order]) > 0
  products <- stats::na.omit((errors[-1] * errors[-length(errors)])[is_pair])
  least <- max(
    stats::qnorm(1 - serial_test_size) / sqrt(length(products)),
    least_serial_correlation
  )
  if (isTRUE(mean(products) > least)) {
    term <- call("k_matern", as.name(time$name), nu = quote(1 / 2))
    term$by <- if (length(series$names) == 1) as.name(series$names)
    paste0(
      "The residuals are correlated along `",
      time$name,
      "` (",
      signif(mean(products), 2),
      " at one step), so the intervals are too narrow. In `gpr()`, add `",
      deparse1(term),
      "`."
    )
  }
}
