# What a table with families answers. A row's `scores` are its position under the linear model, with
# its size last. In ppca() those are its positions, and in gplvm() they are what the map is of.

score_width <- function(fit) ncol(fit$model$table$coefficients) - 1

table_offset <- function(design, rows) {
  offset <- if (length(design$offsets) > 0) offset_of(design, rows)
  if (!all(is.finite(offset))) {
    where <- listing(row_names(rows)[!is.finite(offset)])
    abort("The offset must be finite, but is not in row ", where, ".")
  }
  offset
}

# With its uncertainty widened as for a cell that has not placed its own row.
table_for_new_cells <- function(fit) {
  table <- fit$model$table
  functions <- column_functions(fit$design$table)
  if (!is.null(table$doubt)) {
    table$doubt <- table$doubt * rep(table$spreads, functions * (functions + 1) / 2)
  }
  table
}

# The `positions` and flattened `covariances` of `size` dimensions, cut or padded with zeros.
resized_placement <- function(placed, size) {
  given <- ncol(placed$positions)
  own <- seq_len(min(given, size))
  cells <- function(stride) c(outer(own, stride * (own - 1), `+`))
  result <- list(positions = matrix(0, nrow(placed$positions), size))
  result$positions[, own] <- placed$positions[, own]
  result$covariances <- matrix(0, nrow(placed$positions), size^2)
  if (length(placed$covariances) > 0) {
    result$covariances[, cells(size)] <- placed$covariances[, cells(given)]
  }
  result
}

place_scores <- function(fit, scores, training) {
  units <- fit$model$score_units
  if (is.null(units)) {
    return(resized_placement(scores, latent_ndim(fit)))
  }
  place(fit, scale_columns(scores$positions[, seq_along(units), drop = FALSE], 1 / units), training)
}

# The scores that some positions stand for. Rows that were `scored` keep their sizes.
scores_at <- function(fit, placed, scored = NULL) {
  units <- fit$model$score_units
  size <- score_width(fit)
  if (is.null(units)) {
    return(scored %||% resized_placement(placed, size))
  }
  at <- map_to_data(fit, placed$positions, placed$covariances %||% numeric())
  own <- seq_along(units)
  scores <- resized_placement(list(positions = scale_columns(at$mean, units)), size)
  scores$covariances[, diagonal_cells(size)[own]] <- scale_columns(at$variance, units^2)
  if (!is.null(scored) && size > length(units)) {
    scores$positions[, size] <- scored$positions[, size]
    scores$covariances[, size^2] <- scored$covariances[, size^2]
  }
  scores
}

# For each output, the `column` that it is of and its `name`. Classes have one each.
table_outputs <- function(table) {
  labels <- lapply(table$families, function(own) {
    if (is.null(families[[own$name]]$probabilities)) own$classes[-1] else own$classes
  })[table$kinds]
  column <- rep(seq_along(labels), pmax(lengths(labels), 1))
  labels[lengths(labels) == 0] <- ""
  list(column = column, name = paste0(table$names[column], unlist(lapply(labels, as.character))))
}

# Each output's `mean`, and its `epistemic` and `aleatoric` variances, in the data's units.
table_responses <- function(fit, scores, offset, table = table_for_new_cells(fit)) {
  at <- core(core_predict_latent, "table", table, c(scores, list(offset = offset)))
  outputs <- table_outputs(fit$design$table)
  has_noise <- by_column(fit$design$table, function(own, entry) entry$has_noise)
  units <- fit$model$standard$scale[outputs$column]
  centres <- (fit$model$standard$centre * has_noise)[outputs$column]
  # The mean of a noise variance whose logarithm is normal.
  errors <- vapply(table$errors, sum, 0) * has_noise * !is.null(table$doubt)
  list(
    mean = scale_columns(at$mean, units) + rep(centres, each = nrow(at$mean)),
    epistemic = scale_columns(at$epistemic, units^2),
    aleatoric = scale_columns(at$aleatoric, units^2 * exp(2 * pmin(errors, 1)^2)[outputs$column]),
    names = outputs$name
  )
}

as_reconstruction <- function(at) list(mean = at$mean, variance = at$epistemic, names = at$names)

#' @export
answer_rows.woodbury_table <- function(fit, rows, type, se_fit, training) {
  offset <- table_offset(fit$design, rows)
  values <- rows_to_place(fit, rows, training)
  if (type == "imputed") {
    return(imputed_table(fit, rows, values, offset))
  }
  scores <- core(
    core_predict_latent,
    "table",
    fit$model$table,
    list(values = values, offset = offset)
  )
  placed <- place_scores(fit, scores, training)
  if (type == "positions") {
    return(as_positions(placed))
  }
  as_reconstruction(table_responses(fit, scores_at(fit, placed, scores), offset))
}

#' @export
answer_positions.woodbury_table <- function(fit, positions, with_variance) {
  as_reconstruction(table_responses(fit, scores_at(fit, list(positions = positions)), NULL))
}

# Each row's class at a `level` of its distribution.
class_at <- function(probabilities, level) {
  below <- probabilities %*% upper.tri(diag(ncol(probabilities)), TRUE)
  1 + rowSums(below[, -ncol(probabilities), drop = FALSE] < level)
}

# The core's table with a draw of its coefficients and parameters, and so no uncertainty.
drawn_table <- function(fit) {
  table <- table_for_new_cells(fit)
  if (is.null(table$doubt)) {
    return(table)
  }
  shocks <- normal_matrix(nrow(table$coefficients), ncol(table$coefficients))
  table$coefficients <- core(core_predict_latent, "table", table, list(shocks = shocks))
  table$doubt <- NULL
  for (j in which(lengths(table$errors) > 0)) {
    # Beyond that, the logarithm is nothing like normal.
    errors <- pmin(table$errors[[j]], 1)
    table$parameters[[j]] <- table$parameters[[j]] * exp(errors * stats::rnorm(length(errors)))
  }
  table
}

# Cells from the core's `table` at some `scores`, in standardised units. Only the `columns` are
# drawn.
draw_cells <- function(fit, table, scores, offset, columns = seq_along(table$kinds)) {
  described <- fit$design$table
  count <- nrow(scores)
  functions <- multiply(cbind(scores, 1), table$coefficients, transpose_right = TRUE)
  last <- cumsum(column_functions(described))
  outputs <- table_outputs(described)$column
  probabilities <- if (anyDuplicated(outputs)) {
    core(core_predict_latent, "table", table, list(positions = scores))$mean
  }
  cells <- matrix(NA_real_, count, length(last))
  for (j in columns) {
    family <- described$families[[table$kinds[j]]]
    entry <- families[[family$name]]
    own <- c(family$constants, list(values = as.list(table$parameters[[j]])))
    cells[, j] <- if (is.null(entry$probabilities)) {
      latent <- functions[, last[j], drop = FALSE] + table$has_size[j] * (offset %||% 0)
      entry$draw(entry$mean(latent, own), if (entry$has_noise) own$values[[1]]^2 else 1, own)
    } else {
      class_at(probabilities[, outputs == j, drop = FALSE], stats::runif(count))
    }
  }
  cells
}

#' @export
row_sampler.woodbury_table <- function(fit, positions, noise) {
  count <- nrow(positions) %||% fit$model$count
  is_training <- is.null(positions) || identical(positions, fit$model$positions)
  offset <- if (is_training) table_offset(fit$design, fit$rows)
  size <- score_width(fit)
  at <- if (!is.null(positions)) scores_at(fit, list(positions = positions))
  function() {
    scores <- normal_matrix(count, size)
    if (!is.null(at)) {
      own <- seq_along(fit$model$score_units %||% positions[1, ])
      variances <- at$covariances[, diagonal_cells(size)[own], drop = FALSE]
      scores[, own] <- at$positions[, own] + sqrt(variances) * scores[, own]
    }
    table <- drawn_table(fit)
    if (!noise) {
      expected <- table_responses(fit, list(positions = scores), offset, table)
      return(structure(expected$mean, dimnames = list(NULL, expected$names)))
    }
    cells <- draw_cells(fit, table, scores, offset)
    decode_table(fit$design, in_data_units(fit, list(mean = cells))$mean)
  }
}

# The cells as the outputs have them, with an indicator for each class.
table_indicators <- function(design, rows) {
  outputs <- table_outputs(design$table)
  has_classes <- by_column(design$table, function(own, entry) !is.null(own$classes))[outputs$column]
  values <- latent_values(design, rows)[, outputs$column, drop = FALSE]
  counts <- tabulate(outputs$column)
  codes <- sequence(counts) + (counts == 1)[outputs$column]
  values[, has_classes] <- values[, has_classes] == rep(codes[has_classes], each = rows$count)
  structure(values, dimnames = list(rows$names, outputs$name))
}
