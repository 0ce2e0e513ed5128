# mgcv's smooths, read as kernels. They are never evaluated, so mgcv need not be there.

# These only size or penalise a basis.
idle_smooth_arguments <- c("k", "m", "d", "id", "np", "mc")
plain_bases <- c("tp", "ts", "cr", "cs", "ps", "bs", "ds", "gp")

is_smooth <- function(expression, env) {
  call_name(expression) %in% smooth_names && !is_users_own(expression, env)
}

with_smooths_as_kernels <- function(formula, data, env) {
  if (!any(all.names(right_side(formula)) %in% smooth_names)) {
    return(formula)
  }
  sum <- split_sum(right_side(formula))
  smooths <- which(vapply(sum$parts, is_smooth, NA, env))
  idle <- intersect(unlist(lapply(sum$parts[smooths], names)), idle_smooth_arguments)
  if (length(idle) > 0) {
    inform(
      "A smooth's ",
      ticked(idle),
      " has no use: its kernel learns its smoothness, with no basis to choose."
    )
  }
  sum$parts[smooths] <- lapply(sum$parts[smooths], smooth_kernel, data, env)
  with_right_side(formula, join_sum(sum$parts, sum$signs))
}

abort_smooth <- function(smooth, ...) abort("`", deparse1(smooth), "` ", ..., ".")

# The call of the kernel that stands for a `smooth`.
smooth_kernel <- function(smooth, data, env) {
  arguments <- as.list(smooth)[-1]
  labels <- names(arguments) %||% character(length(arguments))
  inputs <- unname(arguments[labels == ""])
  given <- arguments[!labels %in% c("", idle_smooth_arguments)]
  if (deparse1(given$fx) %in% c("FALSE", "F")) {
    given$fx <- NULL
  }
  unknown <- setdiff(names(given), c("bs", "by"))
  if (length(unknown) > 0 || length(inputs) == 0) {
    abort_smooth(
      smooth,
      paste(
        "must have inputs and at most `by`, `bs` and `k`.",
        "For more control, write a kernel such as `k_matern(x, lengthscale = 2)`"
      )
    )
  }
  bases <- explain_errors(eval(given$bs %||% "tp", env), "`bs` could not be evaluated")
  known <- c(plain_bases, "cc", "cp", "re", "fs", "sos")
  check_rule(
    is.character(bases) && all(bases %in% known) && length(bases) %in% seq_along(inputs),
    bases,
    "bs",
    paste("among", toString(dQuote(known, FALSE)))
  )
  if (length(bases) > 1 && length(bases) != length(inputs)) {
    abort_smooth(smooth, "must have one `bs`, or one for each input")
  }
  bases <- rep_len(bases, length(inputs))
  values <- lapply(inputs, function(input) {
    clean_column(evaluate_call(input, data, env), label_of(input))
  })
  is_factor <- vapply(values, column_type, "") == "levels"
  if (all(bases == "re")) {
    return(random_effect_term(inputs, is_factor, given$by))
  }
  is_group <- is_factor & bases %in% c("fs", "re")
  is_cycle <- bases %in% c("cc", "cp")
  is_plain <- !is_group & !is_cycle
  if (all(bases == "sos") && length(inputs) == 2) {
    inputs <- list(call("lonlat", inputs[[2]], inputs[[1]]))
    is_plain <- TRUE
  }
  # As in mgcv with no `knots`, the two ends of the data meet.
  cycle <- function(input, value) {
    call("k_periodic", input, period = diff(range(as_numbers(value), na.rm = TRUE)))
  }
  factors <- c(
    if (any(is_plain)) as.call(c(quote(k_matern), inputs[is_plain])),
    Map(cycle, inputs[is_cycle], values[is_cycle])
  )
  by <- c(inputs[which(is_group)], if (!identical(given$by, NA)) given$by)
  if (length(by) > 1 || length(factors) == 0) {
    abort_smooth(smooth, "must have a numeric input, and at most one factor or `by`")
  }
  factors[[1]]$by <- if (length(by) > 0) by[[1]]
  Reduce(function(left, right) call("*", left, right), factors)
}

random_effect_term <- function(inputs, is_factor, by) {
  slopes <- c(inputs[!is_factor], by)
  slope <- if (length(slopes) > 1) {
    call("I", Reduce(function(left, right) call("*", left, right), slopes))
  } else if (length(slopes) == 1) {
    slopes[[1]]
  }
  if (!any(is_factor)) {
    return(call("k_linear", slope))
  }
  groups <- Reduce(function(left, right) call(":", left, right), inputs[is_factor])
  # Under a factor `by`, each of its levels has its own effects and SD.
  call(
    "(",
    call(if (is.null(slope)) "|" else "||", if (is.null(slope)) 1 else call("+", 0, slope), groups)
  )
}
