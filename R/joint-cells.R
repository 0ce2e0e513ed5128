# Several functions as one Gaussian regression, the *part*. Each of its rows is a *cell*: a sum of
# the functions at one row, weighted by its `loadings`. So each term is multiplied by its function's
# loading, and every solver serves unchanged.

site_label <- ".site"
flat_label <- ".flat"
inputs_label <- ".inputs"

loading_leaf <- function(columns) {
  blank_leaf(list(type = "linear"), list(is_level = logical(max(columns))), columns)
}

# The predictors' covariances as one. Each of its inputs is `centre + divisor * loading * feature`,
# where the feature is of one `column` of a predictor's kernel inputs or shrunk coordinates, and
# `slot` picks the loading. Where that is 0 it is the column itself.
stack_predictors <- function(predictors, values, units) {
  built <- list2env(list(leaves = list(), products = list(), terms = character(), units = units))
  built$parameters <- no_parameters
  for (k in seq_along(predictors)) {
    prefix <- if (k > 1) paste0(names(predictors)[k], ": ") else ""
    stack_predictor(built, predictors[[k]], k, prefix, NCOL(values[[k]]$shrunk))
  }
  if (length(built$products) == 0) {
    return(list(first_parameters = built$first_parameters))
  }
  count <- nrow(built$inputs)
  # Those that are not distances do not count as inputs that a neighbour must be near in.
  names <- replace(built$inputs$name, built$inputs$slot > 0, built$inputs$name[1])
  layout <- list(labels = inputs_label, owner = rep(inputs_label, count), name = names)
  own <- mget(c("leaves", "products", "terms", "product_term"), built)
  c(
    list(covariance = with_parameter_table(c(own, list(layout = layout)), built$parameters)),
    mget(c("inputs", "term_owner", "product_slot", "is_grouped", "first_parameters"), built)
  )
}

# Returns the places of the inputs that it adds.
add_inputs <- function(built, owner, kind, column, slot, leaf = NULL, name = kind) {
  added <- data.frame(owner, kind, column, slot, name)
  added$centre <- leaf$centre %||% 0
  added$divisor <- leaf$divisor %||% 1
  added$indicates <- leaf$indicates %||% 0L
  built$inputs <- rbind(built$inputs, added)
  nrow(built$inputs) - nrow(added) + seq_len(nrow(added))
}

stack_predictor <- function(built, predictor, owner, prefix, width) {
  covariance <- predictor$covariance
  first <- length(built$parameters$held)
  built$first_parameters <- c(built$first_parameters, first)
  table <- covariance$parameters
  table$term <- paste0(prefix, table$term, recycle0 = TRUE)
  built$parameters[names(no_parameters)] <- Map(
    c,
    built$parameters[names(no_parameters)],
    table[names(no_parameters)]
  )
  built$parameters$prior_table[first + seq_along(table$prior_table)] <- table$prior_table
  add_leaf <- function(leaf) length(built$leaves <- c(built$leaves, list(leaf)))
  # Cells load on a function in its unit.
  add_loaded <- function(leaf, slot) {
    add_leaf(replace(leaf, "mean_square", leaf$mean_square / built$units[slot]^2))
  }
  add_term <- function(name, is_grouped) {
    built$terms <- c(built$terms, paste0(prefix, name))
    built$term_owner <- c(built$term_owner, owner)
    built$is_grouped <- c(built$is_grouped, is_grouped)
  }
  add_product <- function(leaves, slot) {
    built$products <- c(built$products, list(as.integer(leaves)))
    built$product_term <- c(built$product_term, length(built$terms))
    built$product_slot <- c(built$product_slot, slot)
  }
  names <- covariance$layout$name
  places <- if (length(names) > 0) {
    add_inputs(built, owner, "kernel", seq_along(names), 0, name = names)
  }
  moved <- function(leaf) {
    for (field in intersect(c("sd", "shape", "lengthscale", "period", "mixing"), names(leaf))) {
      leaf[[field]] <- leaf[[field]] + first * (leaf[[field]] > 0)
    }
    replace(leaf, "columns", list(places[leaf$columns]))
  }
  memo <- new.env(parent = emptyenv())
  shared <- function(number) remembered(memo, number, add_leaf(moved(covariance$leaves[[number]])))
  # A basis takes only one linear leaf, so a product's own carries the loading if it has one.
  loaded <- function(number, slot) {
    if (is.na(number)) {
      return(add_loaded(loading_leaf(add_inputs(built, owner, "one", 1, slot)), slot))
    }
    leaf <- covariance$leaves[[number]]
    columns <- add_inputs(built, owner, "kernel", leaf$columns, slot, leaf)
    add_loaded(utils::modifyList(moved(leaf), list(columns = columns, indicates = NULL)), slot)
  }
  is_linear <- vapply(
    covariance$leaves,
    function(own) own$profile == "linear" && !any(own$is_level),
    NA
  )
  for (term in seq_along(covariance$terms)) {
    add_term(covariance$terms[term], is_grouped(kernel_terms(predictor$kernel)[[term]]))
    for (product in term_products(covariance, term)) {
      carrier <- product[is_linear[product]][1]
      for (slot in predictor$slots) {
        own <- remembered(memo, c(carrier, slot), loaded(carrier, slot))
        add_product(c(own, unlist(lapply(setdiff(product, carrier), shared))), slot)
      }
    }
  }
  if (is.null(predictor$positions)) {
    return(invisible())
  }
  add_term("prior", FALSE)
  positions <- rep_len(predictor$positions, width)
  for (slot in predictor$slots) {
    columns <- add_inputs(built, owner, "shrunk", seq_len(width), slot)
    for (own in split(seq_len(width), positions)) {
      leaf <- loading_leaf(columns[own])
      leaf[c("sd", "mean_square")] <- list(first + positions[own[1]], as.double(length(own)))
      add_product(add_loaded(leaf, slot), slot)
    }
  }
}

# What the cells of some rows are made from, given each predictor's `values` there: the `flat`
# columns with the `slots` that load on them, and the `inputs` at loadings of 1 less their centres.
cell_sources <- function(form, values) {
  count <- nrow(values[[1]]$flat)
  each <- Map(
    function(own, predictor) rep(list(own$flat), length(predictor$slots)),
    values,
    form$predictors
  )
  flat <- unlist(unname(each), FALSE)
  sources <- list(
    count = count,
    flat = if (length(flat) == 1) flat[[1]] else do.call(cbind, flat),
    slots = rep(seq_along(flat), vapply(flat, ncol, 0L))
  )
  table <- form$stack$inputs
  sources$inputs <- matrix(0, count, NROW(table))
  for (j in seq_len(NROW(table))) {
    own <- values[[table$owner[j]]]
    value <- switch(
      table$kind[j],
      one = 1,
      shrunk = own$shrunk[, table$column[j]],
      kernel = own$inputs[, table$column[j]]
    )
    sources$inputs[, j] <- if (table$indicates[j] != 0) {
      table$indicates[j] < 0 | value == table$indicates[j]
    } else {
      value - table$centre[j]
    }
  }
  sources
}

# The `flat` columns and `inputs` of cells. Their `loadings` are a row each, through the rows in
# turn as often as it takes, or else one vector for a cell in each row.
load_cells <- function(form, sources, loadings) {
  table <- form$stack$inputs
  load <- function(values, slots, centres = 0 * slots) {
    if (identical(loadings, 1) && all(centres == 0)) {
      return(values)
    }
    request <- list(
      values = values,
      loadings = if (is.matrix(loadings)) loadings else t(loadings),
      slots = as.integer(slots),
      centres = centres
    )
    core(core_joint, NULL, request, "load")
  }
  list(
    flat = load(sources$flat, sources$slots),
    inputs = if (!is.null(table)) load(sources$inputs, table$slot, table$centre)
  )
}

# As rows of the part.
as_cell_rows <- function(cells) {
  values <- list(cells$response %||% numeric(nrow(cells$flat)), cells$flat, cells$inputs)
  values <- stats::setNames(values, c(site_label, flat_label, inputs_label))
  count <- nrow(cells$flat)
  list(
    count = count,
    given = count,
    values = Filter(Negate(is.null), values),
    weights = cells$precisions
  )
}

part_design <- function(design, names) {
  linear <- list(labels = flat_label, variables = list(flat_label), plain = TRUE, intercept = FALSE)
  linear[c("names", "assign")] <- list(names, rep(1L, length(names)))
  list(response = site_label, env = design$env, linear = linear)
}

# Cells that load on no kernel are linear in the flat and the shrunk coordinates, so a triangle
# stands for any number of them. These are such rows: the coordinates and then the response, each
# times the root of its precision.
linear_rows <- function(columns, response, precisions) {
  if (length(response) <= sum(vapply(columns, NCOL, 0L))) {
    return(sqrt(precisions) * do.call(cbind, c(columns, list(response))))
  }
  summary <- summarise_columns(
    list(blocks = columns, rows = length(response)),
    response,
    precisions
  )
  rbind(sqrt(summary$weight) * summary$means, t(summary$lower))
}

shrunk_inputs <- function(form) which(form$stack$inputs$kind == "shrunk")

# Some `cells`, or NULL, followed by cells for linear `rows`. `sources` lend those their inputs.
with_linear_rows <- function(form, sources, cells, rows) {
  width <- ncol(sources$flat)
  rows <- rows[rowSums(rows[, -ncol(rows), drop = FALSE] != 0) > 0, , drop = FALSE]
  table <- form$stack$inputs
  inputs <- if (!is.null(table)) {
    idle <- ifelse(table$slot > 0, table$centre, sources$inputs[1, ])
    own <- matrix(rep(idle, each = nrow(rows)), nrow(rows), nrow(table))
    own[, shrunk_inputs(form)] <- rows[, width + seq_along(shrunk_inputs(form))]
    own
  }
  list(
    flat = rbind(cells$flat, rows[, seq_len(width), drop = FALSE]),
    inputs = rbind(cells$inputs, inputs),
    response = c(cells$response, rows[, ncol(rows)]),
    precisions = c(cells$precisions, rep(1, nrow(rows)))
  )
}

# Of `sites` at the rows of `sources`: the `cells` that load on a kernel, and the linear `rows` that
# stand for the others.
split_sites <- function(form, sources, sites) {
  own <- list(leading = form$has_kernel, unit = form$unit, has_main = length(form$predictors) > 1)
  found <- core(core_joint, NULL, c(sites, own), "split")
  is_kept <- rep(seq_along(form$has_kernel) <= sum(form$has_kernel), each = sources$count)
  cells_of <- function(used) {
    own <- if (all(used)) found else lapply(found, take_rows, used)
    loadings <- if (length(form$has_kernel) == 1) 1 else own$loadings
    c(load_cells(form, sources, loadings), own[c("response", "precisions")])
  }
  others <- if (!all(is_kept)) cells_of(!is_kept)
  shrunk <- if (length(shrunk_inputs(form)) > 0) others$inputs[, shrunk_inputs(form), drop = FALSE]
  list(
    cells = if (any(is_kept)) cells_of(is_kept),
    rows = if (!is.null(others)) {
      linear_rows(
        c(list(others$flat), list(shrunk)[!is.null(shrunk)]),
        others$response,
        others$precisions
      )
    }
  )
}

# Linear rows for a weak prior on some flat columns, the first of which is the constant if its
# `mean` is not NULL. The prior weighs each row by its leverage, and so ignores their coding.
anchor_rows <- function(columns, mean, sd) {
  if (ncol(columns) == 0) {
    return(matrix(0, 0, 1))
  }
  count <- nrow(columns)
  triangle <- linear_rows(list(columns), numeric(count), rep(1, count))
  to_axes <- span_of(triangle[, seq_len(ncol(columns)), drop = FALSE])$weights
  leverages <- rowSums(multiply(columns, to_axes)^2)
  linear_rows(list(columns), rep(mean %||% 0, count), leverages / sd^2 + 1e-100)
}

# Linear rows on the flat `columns` at those places, among all that such rows have.
placed_rows <- function(form, sources, rows, columns) {
  all <- matrix(0, nrow(rows), ncol(sources$flat) + length(shrunk_inputs(form)) + 1)
  all[, c(columns, ncol(all))] <- rows
  all
}
