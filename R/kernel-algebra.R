# Kernels as values: a tree whose branches are flat sums and products, and whose leaves come from
# the constructors.

most_leaves <- 100
most_products <- 200

is_kernel <- function(value) inherits(value, "woodbury_kernel")

check_kernel <- function(kernel) {
  check_rule(is_kernel(kernel), kernel, "kernel", "a kernel such as k_matern()")
}

is_leaf <- function(kernel) is.null(kernel$parts)

kernel_leaves <- function(kernel) {
  if (is_leaf(kernel)) list(kernel) else do.call(c, lapply(kernel$parts, kernel_leaves))
}

map_leaves <- function(kernel, change) {
  if (is_leaf(kernel)) {
    return(change(kernel))
  }
  kernel$parts <- lapply(kernel$parts, map_leaves, change)
  kernel
}

kernel_terms <- function(kernel) if (kernel$type == "+") kernel$parts else list(kernel)

product_count <- function(kernel) {
  if (is_leaf(kernel)) 1 else Reduce(kernel$type, lapply(kernel$parts, product_count))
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

# The call that makes the kernel. If `brief`, it has only the columns.
kernel_call <- function(kernel, brief = FALSE) {
  if (!is_leaf(kernel)) {
    parts <- lapply(kernel$parts, function(part) {
      if (part$type == "+") call("(", kernel_call(part, brief)) else kernel_call(part, brief)
    })
    return(Reduce(function(left, right) call(kernel$type, left, right), parts))
  }
  order <- if (brief) {
    "by"
  } else {
    c("nu", "alpha", "period", "sd", "lengthscale", "ard", "standardize", "by", "name")
  }
  settings <- unclass(kernel)[intersect(order, names(kernel))]
  if (isTRUE(settings$ard)) {
    settings$ard <- NULL
  }
  if (identical(settings$nu, 2.5)) {
    settings$nu <- NULL
  }
  settings <- lapply(settings, function(value) {
    if (is_estimated(value)) estimated_call(value) else value
  })
  as.call(c(as.name(paste0("k_", kernel$type)), kernel$inputs, settings))
}

term_names <- function(kernel) {
  terms <- kernel_terms(kernel)
  given <- vapply(
    terms,
    function(term) c(unlist(lapply(kernel_leaves(term), `[[`, "name")), NA_character_)[1],
    ""
  )
  repeated <- given[duplicated(given) & !is.na(given)]
  if (length(repeated) > 0) {
    abort("Each term must have its own `name`, but ", quoted(repeated), " is repeated.")
  }
  given[is.na(given)] <- vapply(
    terms[is.na(given)],
    function(term) deparse1(kernel_call(term, TRUE)),
    ""
  )
  make.unique(given)
}

# Gives `inputs` to each leaf that names no columns, or names `.`.
fill_inputs <- function(kernel, inputs) {
  map_leaves(kernel, function(leaf) {
    dots <- vapply(leaf$inputs, identical, NA, quote(.))
    if (leaf$type == "constant" || length(dots) > 0 && !any(dots)) {
      return(leaf)
    }
    leaf$inputs <- unique(c(
      leaf$inputs[!dots],
      Filter(function(input) !identical(input, leaf$by), inputs)
    ))
    if (length(leaf$inputs) == 0) {
      abort("`k_", leaf$type, "()` must have at least one input, but there is none.")
    }
    leaf
  })
}

# The expressions that a kernel measures, and those that only group rows.
kernel_expressions <- function(kernel) {
  leaves <- kernel_leaves(kernel)
  grouping <- vapply(leaves, function(leaf) leaf$type == "group", NA)
  inputs <- lapply(leaves, `[[`, "inputs")
  list(
    inputs = unique(do.call(c, inputs[!grouping])),
    groups = unique(c(
      do.call(c, inputs[grouping]),
      Filter(Negate(is.null), lapply(leaves, `[[`, "by"))
    ))
  )
}

#' @export
format.woodbury_kernel <- function(x, ...) deparse1(kernel_call(x))

#' @export
print.woodbury_kernel <- function(x, ...) {
  writeLines(format(x))
  invisible(x)
}
