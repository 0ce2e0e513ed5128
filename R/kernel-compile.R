# From a kernel and its variables to a `covariance`, the form that the core reads: `leaves`,
# `products` of leaves, and flat `values` and `free`. The rest describes those for R.

# `inputs` and `weights` are the training rows', by which a linear kernel is standardised.
compile_kernel <- function(kernel, layout, inputs, weights = NULL, intercept = FALSE) {
  built <- new.env(parent = emptyenv())
  built$leaves <- list()
  built$parameters <- no_parameters
  built$layout <- layout
  built$inputs <- inputs
  # Only linear and periodic leaves need these.
  delayedAssign(
    "columns",
    c(
      column_moments(as_columns(inputs), weights, intercept),
      list(weight = sum(weights %||% nrow(inputs)), intercept = intercept)
    ),
    assign.env = built
  )
  names <- term_names(kernel)
  terms <- kernel_terms(kernel)
  products <- list()
  product_term <- integer()
  for (k in seq_along(terms)) {
    own <- compile_node(terms[[k]], built, names[k], TRUE)
    products <- c(products, own)
    product_term <- c(product_term, rep(k, length(own)))
  }
  layout$levels <- layout$prototypes <- layout$reading <- NULL
  with_parameter_table(
    list(
      leaves = built$leaves,
      products = products,
      layout = layout,
      terms = names,
      product_term = product_term
    ),
    built$parameters
  )
}

with_parameter_table <- function(covariance, parameters) {
  covariance$parameters <- parameters
  covariance$free <- is.na(parameters$held)
  covariance$values <- replace(parameters$held, covariance$free, 1)
  covariance
}

# Returns the node's products. `scaled` is whether its overall size is still its own to learn: in a
# product, only one factor's is.
compile_node <- function(node, built, term, scaled) {
  node <- unclass(node)
  if (is_leaf(node)) {
    own <- if (node$type == "effects") {
      add_effects_leaf(node, built, term)
    } else {
      add_leaf(node, built, term, scaled)
    }
    return(list(c(own, add_by_leaf(node, built, term))))
  }
  if (node$type == "change") {
    return(compile_change(node, built, term, scaled))
  }
  learnable <- function(part) vapply(kernel_leaves(part), function(leaf) !is.numeric(leaf$sd), NA)
  if (node$type == "+") {
    # Relative sizes within a sum can be learnt even when its overall size cannot.
    own <- rep(TRUE, length(node$parts))
    own[1] <- scaled || !all(learnable(node))
    return(do.call(c, Map(compile_node, node$parts, list(built), term, own)))
  }
  steered <- vapply(node$parts, function(part) is_estimated(part$sd), NA)
  free <- vapply(node$parts, function(part) all(learnable(part)), NA)
  carrier <- c(which(steered), which(free), 1)[1]
  factors <- Map(compile_node, node$parts, list(built), term, scaled & seq_along(free) == carrier)
  Reduce(
    function(left, right) {
      do.call(c, lapply(left, function(first) lapply(right, function(second) c(first, second))))
    },
    factors
  )
}

# The leaf that `by` or a group term's bar multiplies a kernel by, if there is one.
add_by_leaf <- function(leaf, built, term) {
  inputs <- c(leaf$by, leaf$groups)
  if (!is.null(inputs)) {
    type <- if (has_groups(leaf)) "group" else "linear"
    add_leaf(list(type = type, inputs = inputs, standardize = FALSE), built, term, FALSE)
  }
}

no_parameters <- c(
  list(term = character(), parameter = character(), input = character()),
  list(held = numeric(), start = numeric(), lower = numeric(), upper = numeric()),
  list(prior_lower = numeric(), prior_upper = numeric())
)

# Adds parameters to the table, and returns their positions.
add_parameters <- function(built, value, parameter, term, inputs = NA_character_) {
  table <- built$parameters
  count <- length(inputs)
  added <- c(
    list(rep(term, count), rep(parameter, count), inputs),
    expand_hyperparameter(value, parameter, inputs)
  )
  for (k in seq_along(no_parameters)) {
    table[[k]] <- c(table[[k]], added[[k]])
  }
  if (!is.null(added$prior_table)) {
    table$prior_table[length(table$held) - count + seq_len(count)] <- added$prior_table
  }
  built$parameters <- table
  length(table$held) - count + seq_len(count)
}

# A length scale or period for each column; `lonlat()`'s three share theirs.
add_per_column <- function(built, leaf, parameter, term, columns) {
  names <- built$layout$name[columns]
  if (!leaf$ard && any(names != names[1])) {
    names[] <- NA
  }
  inputs <- unique(names)
  add_parameters(built, leaf[[parameter]], parameter, term, inputs)[match(names, inputs)]
}

has_closed_form <- function(nu) is.numeric(nu) && nu %in% c(0.5, 1.5, 2.5)

# With no parameters yet.
blank_leaf <- function(leaf, layout, columns = leaf_columns(leaf, layout)) {
  none <- integer(length(columns))
  list(
    profile = switch(
      leaf$type,
      matern = if (has_closed_form(leaf$nu)) paste0("matern", 2 * leaf$nu, "2") else "matern",
      group = ,
      constant = "same",
      leaf$type
    ),
    type = leaf$type,
    columns = columns,
    is_level = layout$is_level[columns] | leaf$type == "group",
    centre = as.double(none),
    divisor = none + 1,
    mean_square = 1,
    sd = 0L,
    shape = 0L,
    lengthscale = none,
    period = none
  )
}

add_leaf <- function(leaf, built, term, scaled) {
  layout <- built$layout
  compiled <- blank_leaf(leaf, layout)
  columns <- compiled$columns
  slots <- parameters_of(leaf$type)
  if (has_closed_form(leaf$nu)) {
    slots <- slots[names(slots) != "nu"]
  }
  if (is.character(leaf$period)) {
    leaf$period <- period_in_units(leaf$period, layout, if (leaf$ard) columns else columns[1])
  }
  for (parameter in names(slots)[scaled | names(slots) != "sd" | !is.null(leaf$sd)]) {
    compiled[[slots[[parameter]]]] <- if (slots[[parameter]] %in% per_column_slots) {
      add_per_column(built, leaf, parameter, term, columns)
    } else {
      add_parameters(built, leaf[[parameter]], parameter, term)
    }
  }
  is_rotated <- !is.null(leaf$rotate) && length(columns) > 1
  if (leaf$type == "periodic" || is_rotated) {
    unfit <- layout$owner[columns][compiled$is_level | layout$spherical[columns]]
    if (length(unfit) > 0) {
      what <- if (is_rotated) "A kernel with `rotate = TRUE`" else "`k_periodic()`"
      abort(what, " must have plain numeric inputs, not ", ticked(unique(unfit)), ".")
    }
    compiled$centre <- built$columns$means[columns]
  }
  if (is_rotated) {
    compiled$mixing <- c(compiled$lengthscale, add_tilts(built, term, layout$name[columns]))
  }
  built$leaves[[length(built$leaves) + 1]] <- switch(
    leaf$type,
    linear = standardise_linear(
      compiled,
      built$columns,
      leaf$standardize %||% !is.numeric(leaf$sd)
    ),
    known = ,
    graph = with_given_levels(compiled, leaf, built, term),
    custom = {
      check_correlation(leaf$correlation, min(length(columns), 10))
      c(compiled, list(table = correlation_table(leaf$correlation)))
    },
    compiled
  )
  length(built$leaves)
}

add_tilts <- function(built, term, names) {
  if (length(names) > 12) {
    abort("A kernel with `rotate = TRUE` may have at most 12 columns, not ", length(names), ".")
  }
  pairs <- effect_pairs(length(names))
  add_parameters(built, NULL, "tilt", term, paste(names[pairs[, 2]], names[pairs[, 1]], sep = ", "))
}

standardise_linear <- function(leaf, columns, standardize) {
  numeric <- !leaf$is_level
  own <- leaf$columns[numeric]
  if (standardize) {
    if (columns$intercept) {
      leaf$centre[numeric] <- columns$means[own]
    }
    leaf$divisor[numeric] <- ifelse(columns$sds[own] > 0, columns$sds[own], Inf)
  }
  squares <- columns$squares[own] / columns$weight + (columns$means[own] - leaf$centre[numeric])^2
  leaf$mean_square <- max(sum(squares / leaf$divisor[numeric]^2) + sum(!numeric), 1e-100)
  leaf
}

# For each term of the kernel, the labels of its variables.
kernel_term_variables <- function(covariance) {
  variables <- rep(list(character()), length(covariance$terms))
  for (product in seq_along(covariance$products)) {
    term <- covariance$product_term[product]
    for (leaf in covariance$leaves[covariance$products[[product]]]) {
      variables[[term]] <- unique(c(variables[[term]], covariance$layout$owner[leaf$columns]))
    }
  }
  variables
}
