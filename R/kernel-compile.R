# From a kernel and its variables to a `covariance`, the form that the core reads: `leaves`,
# `products` of leaves, and flat `values` and `free`. The rest describes those for R.

# The columns of the input matrix: one for each column of each variable that the kernel uses.
input_layout <- function(kernel, variables) {
  labels <- unique(vapply(do.call(c, kernel_expressions(kernel)), label_of, "", USE.NAMES = FALSE))
  variables <- variables[labels]
  widths <- vapply(variables, `[[`, 0L, "width")
  spherical <- rep(
    vapply(variables, function(variable) call_name(variable$call) == "lonlat", NA),
    widths
  )
  owner <- rep(labels, widths)
  names <- as.character(unlist(Map(column_names, variables, labels), use.names = FALSE))
  list(
    labels = labels,
    owner = owner,
    spherical = unname(spherical),
    name = ifelse(spherical, owner, names),
    is_level = unname(rep(
      vapply(variables, function(variable) !is.null(variable$levels), NA),
      widths
    ))
  )
}

kernel_inputs <- function(covariance, rows) {
  values <- unlist(lapply(rows$values[covariance$layout$labels], unclass), use.names = FALSE)
  matrix(as.double(values), rows$count, length(covariance$layout$owner))
}

# `inputs` and `weights` are the training rows', by which a linear kernel is standardised.
compile_kernel <- function(kernel, layout, inputs, weights = NULL, intercept = FALSE) {
  built <- new.env(parent = emptyenv())
  built$leaves <- built$parameters <- list()
  built$layout <- layout
  moments <- core(core_column_moments, list(blocks = list(inputs), rows = nrow(inputs)), weights)
  weight <- if (is.null(weights)) nrow(inputs) else sum(weights)
  spreads <- column_spreads(moments$means, moments$squares, weight, nrow(inputs), intercept)
  built$columns <- c(moments, list(weight = weight, spreads = spreads, intercept = intercept))
  names <- term_names(kernel)
  by_term <- Map(
    function(term, name) compile_node(term, built, name, TRUE),
    kernel_terms(kernel),
    names
  )
  products <- do.call(c, by_term)
  parameters <- do.call(Map, c(c, built$parameters))
  list(
    leaves = built$leaves,
    products = products,
    values = parameters$held,
    free = is.na(parameters$held),
    parameters = parameters,
    layout = layout,
    terms = names,
    product_term = rep(seq_along(names), lengths(by_term))
  )
}

# Returns the node's products. `scaled` is whether its overall size is still its own to learn: in a
# product, only one factor's is.
compile_node <- function(node, built, term, scaled) {
  if (is_leaf(node)) {
    return(list(c(
      add_leaf(node, built, term, scaled),
      if (!is.null(node$by)) {
        add_leaf(list(type = "group", inputs = list(node$by)), built, term, FALSE)
      }
    )))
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

# Adds parameters to the table, and returns their positions.
add_parameters <- function(built, value, parameter, term, inputs = NA_character_) {
  before <- sum(vapply(built$parameters, function(entry) length(entry$held), 0L))
  count <- length(inputs)
  built$parameters[[length(built$parameters) + 1]] <- c(
    list(
      term = rep(term, count),
      parameter = rep(parameter, count),
      input = inputs,
      leaf = rep(length(built$leaves) + 1L, count)
    ),
    expand_hyperparameter(value, parameter, inputs)
  )
  before + seq_len(count)
}

# A length scale or period for each column; `lonlat()`'s three share theirs.
add_per_column <- function(built, leaf, parameter, term, columns) {
  names <- built$layout$name[columns]
  if (!leaf$ard && length(unique(names)) > 1) {
    names[] <- NA
  }
  add_parameters(built, leaf[[parameter]], parameter, term, unique(names))[match(
    names,
    unique(names)
  )]
}

add_leaf <- function(leaf, built, term, scaled) {
  layout <- built$layout
  columns <- as.integer(unlist(lapply(leaf$inputs, function(input) {
    which(layout$owner == label_of(input))
  })))
  none <- integer(length(columns))
  compiled <- list(
    profile = switch(
      leaf$type,
      matern = paste0("matern", 2 * leaf$nu, "2"),
      group = ,
      constant = "same",
      leaf$type
    ),
    type = leaf$type,
    columns = columns,
    is_level = layout$is_level[columns] | leaf$type == "group",
    centre = as.double(none),
    spread = none + 1,
    mean_square = 1,
    sd = 0L,
    alpha = 0L,
    lengthscale = none,
    period = none
  )
  if (scaled || !is.null(leaf$sd)) {
    compiled$sd <- add_parameters(built, leaf$sd, "sd", term)
  }
  if (!is.null(leaf$ard)) {
    compiled$lengthscale <- add_per_column(built, leaf, "lengthscale", term, columns)
  }
  if (leaf$type == "rq") {
    compiled$alpha <- add_parameters(built, leaf$alpha, "alpha", term)
  }
  if (leaf$type == "periodic") {
    unfit <- layout$owner[columns][compiled$is_level | layout$spherical[columns]]
    if (length(unfit) > 0) {
      abort("`k_periodic()` must have plain numeric inputs, not ", ticked(unique(unfit)), ".")
    }
    compiled$period <- add_per_column(built, leaf, "period", term, columns)
    compiled$centre <- built$columns$means[columns]
  }
  if (leaf$type == "linear") {
    compiled <- standardise_linear(
      compiled,
      built$columns,
      leaf$standardize %||% !is.numeric(leaf$sd)
    )
  }
  built$leaves[[length(built$leaves) + 1]] <- compiled
  length(built$leaves)
}

standardise_linear <- function(leaf, columns, standardize) {
  numeric <- !leaf$is_level
  own <- leaf$columns[numeric]
  if (standardize) {
    if (columns$intercept) {
      leaf$centre[numeric] <- columns$means[own]
    }
    leaf$spread[numeric] <- ifelse(columns$spreads[own] > 0, columns$spreads[own], Inf)
  }
  squares <- columns$squares[own] / columns$weight + (columns$means[own] - leaf$centre[numeric])^2
  leaf$mean_square <- max(sum(squares / leaf$spread[numeric]^2) + sum(!numeric), 1e-100)
  leaf
}

# For each product, the positions of its sds and the prior variance that it has when they are 1.
product_scales <- function(covariance) {
  sds <- vapply(covariance$leaves, `[[`, 0L, "sd")
  mean_squares <- vapply(covariance$leaves, `[[`, 0, "mean_square")
  incidence <- matrix(0, length(covariance$products), length(covariance$values))
  for (k in seq_along(covariance$products)) {
    incidence[k, sds[covariance$products[[k]]]] <- 1
  }
  list(
    incidence = incidence,
    base = vapply(covariance$products, function(own) prod(mean_squares[own]), 0)
  )
}

# The typical prior variance of each product.
product_variances <- function(covariance, scales = product_scales(covariance)) {
  scales$base * exp(2 * c(scales$incidence %*% log(covariance$values)))
}

product_columns <- function(covariance, product) {
  unlist(lapply(covariance$leaves[covariance$products[[product]]], `[[`, "columns"))
}

# For each term of the kernel, the labels of its variables.
kernel_term_variables <- function(covariance) {
  lapply(seq_along(covariance$terms), function(term) {
    columns <- unlist(lapply(
      which(covariance$product_term == term),
      product_columns,
      covariance = covariance
    ))
    unique(covariance$layout$owner[columns])
  })
}
