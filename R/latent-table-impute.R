# Filling a table's gaps. Real rows are seldom normal: a column of classes, say, goes with clusters
# in the others. So a row's position has a normal mixture for its prior here, which is learnt from
# the training rows' positions the first time that a fit imputes. It has one cluster if those are
# normal.

rows_to_cluster <- 2000

# The first clusters are blurred by the normal prior that their rows were placed under.
cluster_steps <- 5

# Each row's expected products of [position, 1], as a flattened matrix.
position_products <- function(placed) {
  own <- seq_len(ncol(placed$positions) + 1)
  extended <- cbind(placed$positions, 1)
  resized_placement(placed, length(own))$covariances +
    extended[, rep(own, length(own)), drop = FALSE] *
      extended[, rep(own, each = length(own)), drop = FALSE]
}

# For each cluster, some training rows' `shares` in it, and their `products` in the coordinates that
# a `change` takes to the model's. There are none if the positions are normal.
find_clusters <- function(fit) {
  table <- fit$model$table
  values <- latent_values(fit$design, fit$rows, fit$model$standard)
  some <- order_by_values(values)[evenly_spaced(nrow(values), rows_to_cluster)]
  offset <- table_offset(fit$design, fit$rows)[some]
  request <- list(values = values[some, , drop = FALSE], offset = offset)
  placed <- core(core_predict_latent, "table", table, request)
  shares <- core(core_predict_latent, "table", table, c(placed, wants_clusters = TRUE))
  if (ncol(shares) == 1) {
    return(NULL)
  }
  first <- list(products = position_products(placed), change = diag(score_width(fit) + 1))
  clusters <- lapply(seq_len(ncol(shares)), function(k) c(first, list(shares = shares[, k])))
  for (step in seq_len(cluster_steps)) {
    tables <- lapply(clusters, cluster_table, table)
    placed <- place_in_clusters(tables, request)
    clusters <- Map(
      function(table, scores, shares) {
        list(products = position_products(scores), change = table$change, shares = shares)
      },
      tables,
      placed$scores,
      placed$probabilities
    )
  }
  clusters
}

# The core's `table` for positions that are standard within a cluster, with that `change` and the
# cluster's `weight`. One more row from the standard normal keeps it from collapsing.
cluster_table <- function(cluster, table, weights = 1) {
  last <- ncol(cluster$change)
  sums <- matrix(colSums(weights * cluster$shares * cluster$products), last)
  sums <- cluster$change %*% tcrossprod(sums, cluster$change) + diag(last)
  table$weight <- sums[last, last]
  mean <- sums[, last] / table$weight
  root <- t(chol((sums / table$weight - tcrossprod(mean))[-last, -last]))
  table$change <- unname(cbind(rbind(root, 0), mean))
  table$coefficients <- multiply(table$coefficients, table$change)
  table$doubt <- if (!is.null(table$doubt)) rotated_uncertainty(table$doubt, table$change, 0)
  table
}

# With `is_drawn`, the rows are weighed by the Bayesian bootstrap.
cluster_tables <- function(fit, table, is_drawn = FALSE) {
  clusters <- remembered_for(fit, "clusters", find_clusters(fit))
  if (is.null(clusters)) {
    return(list(c(table, weight = 1)))
  }
  lapply(
    clusters,
    cluster_table,
    table,
    if (is_drawn) stats::rexp(length(clusters[[1]]$shares)) else 1
  )
}

# The rows' `scores` in each cluster, and their `probabilities` of being in each.
place_in_clusters <- function(tables, request) {
  scores <- lapply(tables, function(table) {
    core(core_predict_latent, "table", table[names(table) != "doubt"], request)
  })
  logs <- Map(function(own, table) own$log_likelihoods + log(table$weight), scores, tables)
  list(scores = scores, probabilities = in_proportion(logs))
}

# As table_responses(), for cells that the rows do not have.
gap_responses <- function(fit, values, offset) {
  tables <- cluster_tables(fit, table_for_new_cells(fit))
  placed <- place_in_clusters(tables, list(values = values, offset = offset))
  each <- Map(table_responses, list(fit), placed$scores, list(offset), tables)
  average <- function(read) {
    Reduce(`+`, Map(function(at, own) own * read(at), each, placed$probabilities))
  }
  mean <- average(function(at) at$mean)
  list(
    mean = mean,
    variance = average(function(at) at$epistemic + at$aleatoric + (at$mean - mean)^2)
  )
}

# A gap gets the value of its type that is nearest on average: a mean, a rounded mean, the median of
# ordered classes or the likeliest of others. Its variance is its mean squared error, where a wrong
# level counts as 1.
imputed_table <- function(fit, rows, values, offset) {
  table <- fit$design$table
  columns <- table_outputs(table)$column
  outputs <- split(seq_along(columns), columns)
  cells <- latent_values(fit$design, rows)
  variance <- matrix(0, nrow(cells), ncol(cells))
  incomplete <- which(rowSums(is.na(cells)) > 0)
  if (length(incomplete) > 0) {
    at <- gap_responses(fit, values[incomplete, , drop = FALSE], offset[incomplete])
  }
  for (j in which(colSums(is.na(cells)) > 0)) {
    gaps <- is.na(cells[incomplete, j])
    own <- table$families[[table$kinds[j]]]
    mean <- at$mean[gaps, outputs[[j]], drop = FALSE]
    filled <- if (is.null(own$classes)) {
      value <- if (families[[own$name]]$is_discrete) round(mean) else mean
      list(value = value, variance = at$variance[gaps, outputs[[j]]] + (value - mean)^2)
    } else {
      central_class(own, if (ncol(mean) == 1) cbind(1 - mean, mean) else mean)
    }
    cells[incomplete[gaps], j] <- filled$value
    variance[incomplete[gaps], j] <- filled$variance
  }
  decode <- function(cells, names) decode_table(fit$design, cells, names)
  list(mean = cells, variance = variance, names = table$names, decode = decode)
}

central_class <- function(own, probabilities) {
  count <- length(own$classes)
  probabilities <- probabilities[, seq_len(count), drop = FALSE]
  is_ordered <- "ordered_levels" %in% families[[own$name]]$takes
  value <- if (is_ordered) class_at(probabilities, 0.5) else max.col(probabilities, "first")
  losses <- if (is_ordered && is.numeric(own$classes)) {
    outer(own$classes, own$classes, `-`)^2
  } else {
    1 - diag(count)
  }
  list(value = value, variance = rowSums(probabilities * losses[value, , drop = FALSE]))
}

#' @export
gap_sampler.woodbury_table <- function(fit, values, offset) {
  columns <- which(colSums(is.na(values)) > 0)
  function() {
    tables <- cluster_tables(fit, drawn_table(fit), TRUE)
    shocks <- normal_matrix(nrow(values), score_width(fit))
    placed <- place_in_clusters(tables, list(values = values, offset = offset, row_shocks = shocks))
    cluster <- class_at(do.call(cbind, placed$probabilities), stats::runif(nrow(values)))
    for (k in unique(cluster)) {
      own <- cluster == k
      scores <- placed$scores[[k]]$positions[own, , drop = FALSE]
      values[own, ] <- draw_cells(fit, tables[[k]], scores, offset[own], columns)
    }
    values
  }
}
