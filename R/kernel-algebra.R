# Kernels as values: a tree whose branches are flat sums and products, and whose leaves come from
# the constructors.

most_leaves <- 100
most_products <- 200

is_kernel <- function(value) inherits(value, "woodbury_kernel")

check_kernel <- function(kernel) {
  check_rule(is_kernel(kernel), kernel, "kernel", "a kernel such as k_matern()")
}

is_leaf <- function(kernel) is.null(.subset2(kernel, "parts"))

# Without their class, as each `$` on a kernel would look for a method.
kernel_leaves <- function(kernel) {
  if (is_leaf(kernel)) list(unclass(kernel)) else do.call(c, lapply(kernel$parts, kernel_leaves))
}

map_leaves <- function(kernel, change) {
  if (is_leaf(kernel)) {
    leaf <- change(unclass(kernel))
    class(leaf) <- "woodbury_kernel"
    return(leaf)
  }
  kernel$parts <- lapply(kernel$parts, map_leaves, change)
  kernel
}

kernel_terms <- function(kernel) if (kernel$type == "+") kernel$parts else list(kernel)

product_count <- function(kernel) {
  if (is_leaf(kernel)) {
    return(1)
  }
  counts <- lapply(kernel$parts, product_count)
  if (kernel$type == "change") counts[[2]] + counts[[3]] else Reduce(kernel$type, counts)
}

#' @export
Ops.woodbury_kernel <- function(e1, e2) {
  operator <- .Generic # nolint: object_usage_linter.
  if (!operator %in% c("+", "*") || missing(e2)) {
    abort("Kernels can be added and multiplied, but not combined with `", operator, "`.")
  }
  parts <- lapply(list(e1, e2), function(operand) {
    if (!is_kernel(operand)) {
      abort(
        "A kernel can be combined only with a kernel, not with ",
        describe(operand),
        ". Scale it with `sd`."
      )
    }
    if (operand$type == operator) operand$parts else list(operand)
  })
  kernel <- structure(list(type = operator, parts = do.call(c, parts)), class = "woodbury_kernel")
  check_kernel_size(length(kernel_leaves(kernel)), product_count(kernel))
  kernel
}

check_kernel_size <- function(leaves, products = 1) {
  if (leaves > most_leaves || products > most_products) {
    abort(
      "A kernel may have at most ",
      most_leaves,
      " parts, and ",
      most_products,
      " products when multiplied out, but this one has ",
      max(leaves, products),
      " or more."
    )
  }
}

# The call that makes the kernel. If `brief`, it has only the columns. A known covariance stands in
# it whole, or by its name if `named`.
kernel_call <- function(kernel, brief = FALSE, named = FALSE) {
  if (!is_leaf(kernel) && kernel$type == "change") {
    parts <- lapply(kernel$parts, kernel_call, brief, named)
    own <- as.list(parts[[1]])
    return(as.call(c(
      own[1:2],
      if (!brief) list(before = parts[[2]], after = parts[[3]]),
      own[-(1:2)]
    )))
  }
  if (!is_leaf(kernel)) {
    parts <- lapply(kernel$parts, function(part) {
      own <- kernel_call(part, brief, named)
      if (part$type == "+") call("(", own) else own
    })
    return(Reduce(function(left, right) call(kernel$type, left, right), parts))
  }
  if (kernel$type == "effects") {
    return(effects_call(kernel))
  }
  order <- if (brief) "by" else kernel_arguments[[paste0("k_", kernel$type)]]
  kernel <- unclass(kernel)
  settings <- kernel[order[order %in% names(kernel)]]
  # Defaults are left out.
  if (any(settings$ard)) {
    settings$ard <- NULL
  }
  if (identical(settings$nu, 2.5)) {
    settings$nu <- NULL
  }
  for (k in seq_along(settings)) {
    if (is_estimated(settings[[k]])) settings[[k]] <- estimated_call(settings[[k]])
  }
  for (name in intersect(given_arguments, names(settings))) {
    settings[[name]] <- if (named) {
      as.name(kernel$cov_name)
    } else {
      structure(kernel[[name]], typed = kernel$cov_name)
    }
  }
  if (is.object(settings$at)) {
    settings$at <- as_numbers(settings$at)
  }
  as.call(c(as.name(paste0("k_", kernel$type)), kernel$inputs, settings))
}

term_names <- function(kernel) {
  terms <- kernel_terms(kernel)
  names <- given <- character()
  for (term in terms) {
    name <- NULL
    for (leaf in kernel_leaves(term)) {
      name <- name %||% leaf$name
    }
    if (any(given == name)) {
      abort("Each term must have its own `name`, but ", quoted(name), " is repeated.")
    }
    given <- c(given, name)
    names <- c(names, name %||% paste(deparse(kernel_call(term, TRUE), 500L, TRUE), collapse = " "))
  }
  if (length(names) > 1) make.unique(names) else names
}

# Gives `inputs` to each leaf that names no columns, or names `.`.
fill_inputs <- function(kernel, inputs) {
  map_leaves(kernel, function(leaf) {
    dots <- as.character(leaf$inputs) == "."
    if (leaf$type %in% c("constant", "effects") || length(dots) > 0 && !any(dots)) {
      return(leaf)
    }
    others <- if (is.null(leaf$by)) inputs else inputs[labels_of(inputs) != label_of(leaf$by)]
    leaf$inputs <- distinct_expressions(c(leaf$inputs[!dots], others))
    if (length(leaf$inputs) == 0) {
      abort("`k_", leaf$type, "()` must have at least one input, but there is none.")
    }
    leaf
  })
}

# The expressions that a kernel measures, and those that only group rows.
kernel_expressions <- function(kernel) {
  inputs <- groups <- by <- list()
  for (leaf in kernel_leaves(kernel)) {
    if (leaf$type == "group" || has_given_levels(leaf)) {
      groups <- c(groups, leaf$inputs)
    } else {
      inputs <- c(inputs, leaf$inputs)
    }
    if (has_groups(leaf)) by <- c(by, leaf$by, leaf$groups) else inputs <- c(inputs, leaf$by)
  }
  list(inputs = distinct_expressions(inputs), groups = distinct_expressions(c(groups, by)))
}

#' @export
format.woodbury_kernel <- function(x, ...) deparse1(kernel_call(x, named = TRUE))

#' @export
print.woodbury_kernel <- function(x, ...) {
  writeLines(format(x))
  invisible(x)
}
