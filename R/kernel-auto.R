#' A kernel chosen from the data
#'
#' `k_auto()` is a term of a [gpr()] formula, or its `kernel`. The fit replaces it by ordinary
#' [kernels], which `formula()` writes out and `print()` names.
#'
#' * **One input**: a `"line"`, a `"trend"`, `"fast"` variation, and up to three cycles that may
#'   drift, unless they hold whole shorter ones. Cycles come from `period` and from a periodogram.
#'   One that matches the calendar, or a whole number of the rows' steps, is held there. Terms that
#'   are not needed fade away under their priors. Without a cycle, one Matern kernel is taken if it
#'   does as well, unless the input is a date or a `ts`'s time. Under a log link the line is
#'   exponential growth, and is taken only if the data show it.
#' * **Two or three**: the smoothness, and then whether to rotate the axes and to add a second
#'   scale.
#' * **More, or factors**: whether to draw in skewed inputs' tails by `asinh()`; the smoothness; and
#'   whether to add a linear part, an additive part, or an additive one beside the joint. Over eight
#'   inputs, which are then scaled, share one length scale unless the evidence asks for one each.
#'
#' Candidates are compared by their evidence on at most 1200 rows, some spread out and some close
#' together. Each must gain over the default kernel, and pay for each hyperparameter that it adds.
#' The intervals do not allow for that choice.
#'
#' @inheritParams kernels
#' @param period For one input: numbers, or words as for [k_periodic()], for cycles that are
#'   expected.
#' @param name A string that goes before each term's name.
#' @return An object of class `woodbury_kernel`.
#' @inherit woodbury-forecast references
#' @examples
#' formula(gpr(flow ~ k_auto(year), data.frame(year = 1871:1970, flow = c(Nile))))
#' gpr(Volume ~ Girth + Height, trees, kernel = k_auto())
#' @export
k_auto <- function(..., period = NULL, by = NULL, name = NULL, inputs = NULL) {
  leaf <- new_leaf("auto", substitute(list(...)), inputs, substitute(by), list(name = name))
  for (own in period) {
    k_periodic(period = own)
  }
  check_rule(is.null(period) || is.atomic(period), period, "period", "numbers or words")
  leaf$period <- period
  leaf
}

is_auto <- function(leaf) leaf$type == "auto"

has_auto <- function(kernel) any(vapply(kernel_leaves(kernel), is_auto, NA))

check_chosen <- function(kernel) {
  if (has_auto(kernel)) {
    abort("`k_auto()` is chosen from a response, so it has no values outside `gpr()`.")
  }
}

# The kernel with its `k_auto()`s, in order, replaced by the `chosen`.
with_chosen <- function(kernel, chosen) {
  walk <- function(node) {
    if (is_leaf(node)) {
      own <- if (is_auto(node)) chosen[[1]]
      chosen <<- chosen[seq_along(chosen) > !is.null(own)]
      return(own %||% node)
    }
    parts <- lapply(node$parts, walk)
    if (node$type == "change") replace(node, "parts", list(parts)) else Reduce(node$type, parts)
  }
  walk(kernel)
}

# Returns a function that makes a kernel on the leaf's columns and groups.
part_maker <- function(leaf, is_alone) {
  before <- leaf$name %||% if (!is_alone) paste(labels_of(leaf$inputs), collapse = ", ")
  function(constructor, role = NULL, ..., inputs = leaf$inputs) {
    own <- constructor(
      ...,
      name = if (length(c(before, role)) > 0) paste(c(before, role), collapse = ": ")
    )
    own$inputs <- inputs
    own$by <- leaf$by
    own$varies <- leaf$varies
    own
  }
}

# Evidence is compared on few rows. Half are in tight clumps, which show the finest scale.
judging_rows <- function(rows, inputs) {
  count <- min(max(rows$count %/% 2, 300), 1200)
  if (rows$count < 1.3 * count) {
    return(rows)
  }
  spread <- sampled_places(rows, count %/% 2)
  sizes <- apply(inputs[spread, , drop = FALSE], 2, stats::sd)
  scaled <- t(scale_columns(inputs, ifelse(sizes > 0, 1 / sizes, 0)))
  clump <- function(centre) order(colSums((scaled - scaled[, centre])^2))[seq_len(count %/% 12)]
  subset_rows(rows, unique(c(spread, unlist(lapply(spread[1:6], clump)))))
}

# Returns a function that gives a kernel's log evidence, less what its hyperparameters cost.
kernel_judge <- function(design, rows, inputs, settings, noise) {
  # Each is learnt to a few times less than its prior's width.
  cost_of_parameter <- 1.5
  settings$integrate <- FALSE
  delayedAssign("few", judging_rows(rows, inputs))
  function(kernel) {
    settings$kernel <- kernel
    fit <- tryCatch(
      learn_process(design, few, settings, noise, NULL, new_method("auto")),
      woodbury_error = function(error) NULL
    )
    if (is.null(fit)) {
      -Inf
    } else {
      fit$model$log_evidence - cost_of_parameter * sum(fit$model$covariance$free)
    }
  }
}

# Returns `choose(candidates)`, which gives the name of the one that beats the best so far, or NULL.
new_contest <- function(judge, first) {
  # Odds of 20 to 1 keep chance from displacing a simpler kernel.
  margin <- 3
  best <- NULL
  force(first)
  function(candidates) {
    best <<- best %||% judge(first)
    scores <- vapply(candidates, judge, 0)
    if (max(scores) > best + margin) {
      best <<- max(scores)
      names(which.max(scores))
    }
  }
}

# The design and rows of one function that stands in for several: of unordered classes, the
# commonest against the others; of extra zeros, the rest; and for Cox's model, Weibull's.
one_function <- function(design, rows) {
  rest <- families[[design_family(design)]]$core$inner
  if (!is.null(rest)) {
    is_positive <- rows$values[[design$response]] > 0
    design$family <- if (any(is_positive)) rest else "poisson"
    rows <- if (any(is_positive)) subset_rows(rows, is_positive) else rows
  } else if (takes(design, "entry")) {
    design[c("family", "sizes")] <- list("weibull", list(level = 1))
    design$linear$intercept <- TRUE
    times <- rank(rows$values[[design$response]])
    rows$values[[limits_label]] <- times +
      cbind(0, rows$values[[limits_label]][, 2] - rows$values[[limits_label]][, 1])
  }
  if (!takes(design, "levels")) {
    design <- with_response_sizes(design, rows)
    return(list(design = design, rows = rows))
  }
  k <- which.max(tabulate(rows$values[[design$response]]))
  list(design = class_design(design, k), rows = class_rows(design, rows, k))
}

choose_kernel <- function(design, rows, settings, noise) {
  check_not_degenerate(design, rows)
  own <- one_function(design, rows)
  kernel <- settings$kernel
  leaves <- Filter(is_auto, kernel_leaves(kernel))
  makers <- lapply(leaves, part_maker, length(leaves) == 1)
  chosen <- lapply(makers, function(make) make(k_matern))
  for (k in seq_along(leaves)) {
    leaf <- leaves[[k]]
    layout <- input_layout(makers[[k]](k_matern), design)
    inputs <- kernel_inputs(list(layout = layout), own$rows)
    judge <- kernel_judge(own$design, own$rows, inputs, settings, noise)
    contest <- function(first) {
      new_contest(function(part) judge(with_chosen(kernel, replace(chosen, k, list(part)))), first)
    }
    columns <- blank_leaf(leaf, layout)$columns
    is_numbers <- !any(layout$is_level[columns])
    if (!is.null(leaf$period) && !(is_numbers && length(columns) == 1)) {
      abort("`k_auto()` takes a `period` only with one numeric column.")
    }
    chosen[[k]] <- if (is_numbers && length(columns) == 1) {
      series <- list(times = inputs[, columns], layout = layout, column = columns)
      series$link <- families[[design_family(design)]]$link
      series_kernel(
        leaf,
        c(series, cycle_rows(own$design, own$rows, settings, leaf)),
        makers[[k]],
        contest
      )
    } else if (is_numbers && length(columns) <= 3) {
      field_kernel(makers[[k]], contest(chosen[[k]]), can_rotate = !any(layout$spherical[columns]))
    } else {
      table_kernel(leaf, makers[[k]], contest)
    }
  }
  with_chosen(kernel, chosen)
}

# Rougher while that gains, or else smoother if it `may_smooth`.
choose_smoothness <- function(make, choose, may_smooth = TRUE) {
  matern <- function(nu) function(...) k_matern(..., nu = nu)
  wins <- function(constructor) !is.null(choose(list(own = make(constructor))))
  if (wins(matern(3 / 2))) {
    if (wins(matern(1 / 2))) matern(1 / 2) else matern(3 / 2)
  } else if (may_smooth && wins(k_rbf)) {
    k_rbf
  } else {
    k_matern
  }
}

field_kernel <- function(make, choose, can_rotate) {
  smooth <- choose_smoothness(make, choose)
  rotate <- can_rotate && !is.null(choose(list(own = make(smooth, rotate = TRUE))))
  two <- make(
    k_matern,
    "broad",
    nu = if (identical(smooth()$nu, 0.5)) 1 / 2 else 5 / 2,
    rotate = rotate
  ) +
    make(k_matern, "fine", nu = 3 / 2, rotate = rotate)
  if (is.null(choose(list(own = two)))) make(smooth, rotate = rotate) else two
}

# What print() says if the default kernel is plainly wrong, by tests on a few rows.
default_kernel_note <- function(fit) {
  # Odds of 20,000 to 1.
  plain <- 10
  settings <- fit$model$settings
  if (!isTRUE(settings$is_default) || is.null(fit$rows) || fit$model$count < 30) {
    return(NULL)
  }
  own <- one_function(fit$design, active_rows(fit$rows))
  inputs <- kernel_inputs(fit$model$covariance, own$rows)
  if (ncol(inputs) > 3 || any(fit$model$covariance$layout$is_level)) {
    return(NULL)
  }
  leaf <- settings$kernel
  cycles <- if (ncol(inputs) == 1) {
    rows <- cycle_rows(own$design, own$rows, settings, leaf)
    core(core_cycles, c(rows, list(times = c(inputs), most = 1, least_cycles = 4)))
  }
  judge <- kernel_judge(own$design, own$rows, inputs, settings, fit$noise)
  fault <- if (isTRUE(cycles$strengths > plain)) {
    paste("cannot carry on the cycle of about", signif(cycles$periods, 3), "that these data have")
  } else if (isTRUE(judge(replace(leaf, "nu", 1 / 2)) - judge(leaf) > plain)) {
    "is too smooth for these data"
  }
  if (!is.null(fault)) paste0("The default kernel ", fault, ". Try `kernel = k_auto()`.")
}
