# What k_auto() makes of many inputs, or of factors.

# An input is warped if its skewness is over this.
most_skewness <- 2
# An additive part has two hyperparameters for each input. A table with more is wide.
most_additive_inputs <- 8

skewness <- function(values) {
  centred <- values - mean(values)
  mean(centred^3) / mean(centred^2)^1.5
}

# The call that draws a skewed input's long tail in, or else the `input`. It is asinh(), which is a
# logarithm in the tail and has a value everywhere, at the scale that leaves the least skew. In a
# table that `is_wide` other numbers are divided by their SD, so that one length scale may serve
# all.
warped_input <- function(input, data, env, is_wide) {
  values <- quietly(eval(input, data, env))
  values <- if (is_bare_numbers(values, length(values))) sort(values[is.finite(values)])
  values <- values[evenly_spaced(length(values), 5000)]
  skew <- if (length(unique(values)) > 2) skewness(values) else 0
  if (!(abs(skew) > most_skewness)) {
    size <- if (is_wide && length(unique(values)) > 1) signif(stats::sd(values), 2) else 1
    return(if (size == 1) input else bquote(I(.(input) / .(size))))
  }
  end <- if (skew > 0) values[1] else values[length(values)]
  distances <- abs(values - end)
  scales <- signif(stats::quantile(distances[distances > 0], 1:9 / 10, names = FALSE), 2)
  left <- vapply(scales, function(scale) abs(skewness(asinh(distances / scale))), 0)
  scale <- scales[which.min(left)]
  end <- round(end, 1 - floor(log10(scale)))
  bquote(asinh(.(if (end == 0) input else bquote((.(input) - .(end)))) / .(scale)))
}

# The design must have each variable that may be chosen, so `k_auto()` gets its `warped` inputs
# first.
with_warped_inputs <- function(kernel, data, env) {
  map_leaves(kernel, function(leaf) {
    warped <- if (is_auto(leaf) && length(leaf$inputs) > 3) {
      lapply(leaf$inputs, warped_input, data, env, length(leaf$inputs) > most_additive_inputs)
    }
    leaf$warped <- if (!identical(warped, leaf$inputs)) warped
    leaf
  })
}

table_kernel <- function(leaf, make, contest) {
  plain <- make
  inputs <- leaf$warped %||% leaf$inputs
  warped <- function(..., inputs = leaf$warped %||% leaf$inputs) plain(..., inputs = inputs)
  # A wide table starts from one length scale, whose search is far quicker, and others must pay.
  is_shared <- length(inputs) > most_additive_inputs
  choose <- contest(if (is_shared) warped(k_matern, ard = FALSE) else plain(k_matern))
  wins <- function(kernel) !is.null(choose(list(own = kernel)))
  if (is_shared && !wins(warped(k_matern))) {
    make <- function(constructor, ...) {
      if (identical(constructor, k_linear)) {
        warped(constructor, ...)
      } else {
        warped(constructor, ..., ard = FALSE)
      }
    }
  } else if (
    !is.null(leaf$warped) && (if (is_shared) !wins(plain(k_matern)) else wins(warped(k_matern)))
  ) {
    make <- warped
    leaf$inputs <- inputs
  }
  # Among many inputs most new rows are extrapolations, where the RBF kernel is too sure of itself.
  smooth <- choose_smoothness(make, choose, may_smooth = FALSE)
  joint <- make(smooth, "joint")
  candidates <- list(linear = make(k_linear, "linear") + joint)
  if (length(leaf$inputs) > 1 && length(leaf$inputs) <= most_additive_inputs) {
    each <- lapply(leaf$inputs, function(input) {
      make(k_matern, label_of(input), inputs = list(input))
    })
    candidates$additive <- Reduce(`+`, each)
  }
  best <- choose(candidates)
  if (identical(best, "additive")) {
    candidates$both <- candidates$additive + joint
    best <- choose(candidates["both"]) %||% best
  }
  candidates[[best %||% "none"]] %||% make(smooth)
}
