# From a predictive distribution to each shape that predict() returns.

shape_of <- function(fit, query, type, shape) {
  if (type == "survival") {
    return(shape_survival(fit, query, shape, shape$times))
  }
  if (type == "exceedance") {
    return(shape_exceedance(fit, query, shape))
  }
  if (type == "class") {
    return(shape_class(fit, query))
  }
  if (gives_probabilities(fit$model$family) && !query$link) {
    return(
      if (type == "moments") {
        shape_probability_moments(fit, query)
      } else {
        shape_probabilities(fit, query, shape)
      }
    )
  }
  answer <- function(fit) {
    switch(
      type,
      link = ,
      response = shape_response(fit, query, shape),
      moments = shape_moments(fit, query),
      joint = shape_joint(fit, query),
      terms = shape_terms(fit, query, shape)
    )
  }
  by_function(fit, answer, beside_classes)
}

# Values for the complete rows, in their places among all rows and named.
for_all_rows <- function(values, query) {
  values <- fill_rows(values, query$known)
  if (is.matrix(values)) {
    rownames(values) <- query$names
  } else {
    names(values) <- query$names
  }
  values
}

# Whether the response that is asked for is the function itself, but for noise.
is_linear <- function(fit, query) query$link || has_identity_link(fit) && is.null(query$transform)

wanted_for <- function(shape) if (shape$se.fit || shape$interval != "none") "variance" else "mean"

shape_limits <- function(predictive, shape) {
  predictive_limits(predictive, shape$level, shape$interval == "prediction")
}

shape_response <- function(fit, query, shape) {
  # Through a link, even the mean depends on the function's variance.
  is_plain <- is_linear(fit, query) || !is.null(query$sums)
  wanted <- if (is_plain) wanted_for(shape) else "variance"
  table <- answer_in_blocks(fit, query, wanted, function(predictive) {
    moments <- if (shape$se.fit) predictive_moments(predictive)
    cbind(
      fit = moments$mean %||% predictive_mean(predictive),
      if (shape$interval != "none") shape_limits(predictive, shape),
      if (shape$se.fit) sqrt(moments$epistemic)
    )
  })
  result <- for_all_rows(
    if (shape$interval == "none") c(table[, 1], use.names = FALSE) else table[, 1:3, drop = FALSE],
    query
  )
  if (!shape$se.fit) {
    return(result)
  }
  list(
    fit = result,
    se.fit = for_all_rows(c(table[, ncol(table)], use.names = FALSE), query),
    df = interval_freedom(fit),
    residual.scale = noise_level(fit)
  )
}

shape_moments <- function(fit, query) {
  read <- function(predictive) do.call(cbind, predictive_moments(predictive))
  table <- answer_in_blocks(fit, query, "variance", read)
  columns <- lapply(stats::setNames(nm = colnames(table)), function(name) {
    c(table[, name], use.names = FALSE)
  })
  names <- if (query$automatic) .set_row_names(length(query$names)) else make.unique(query$names)
  structure(lapply(columns, fill_rows, query$known), class = "data.frame", row.names = names)
}

check_joint_size <- function(count) {
  check_memory(
    3 * count^2,
    paste("The joint covariance of", counted(count, "row")),
    "Use `type = \"moments\"` or `simulate()`"
  )
}

shape_joint <- function(fit, query) {
  check_joint_size(length(query$names))
  at <- answer_query(fit, query, "covariance")
  covariance <- at$covariance
  diag(covariance) <- diag(covariance) +
    if (is.matrix(at$noise)) over_components(at, at$noise) else at$noise
  if (!all(query$known)) {
    covariance <- fill_rows(t(fill_rows(covariance, query$known)), query$known)
  }
  new_mvnormal(for_all_rows(over_components(at, at$mean), query), covariance)
}

shape_terms <- function(fit, query, shape) {
  target <- query$target
  labels <- term_labels(fit)
  chosen <- which(target$included != 0)
  wanted <- wanted_for(shape)
  parts <- lapply(chosen, function(term) {
    own <- centred_target(seq_along(labels) == term)
    if (!is.null(target$moved)) {
      own$averaged[] <- 0
    }
    target[names(own)] <- own
    answer_query(fit, query, wanted, target)
  })
  table_of <- function(read) {
    matrix(
      as.double(unlist(lapply(parts, read))),
      query$sums$count %||% query$rows$count,
      length(chosen),
      dimnames = list(NULL, labels[chosen])
    )
  }
  constant <- if (is.null(target$moved)) average_prediction(fit) else 0
  finish <- function(values) structure(for_all_rows(values, query), constant = constant)
  means <- table_of(predictive_mean)
  if (wanted == "mean") {
    return(finish(means))
  }
  errors <- table_of(function(part) sqrt(predictive_moments(part)$epistemic))
  result <- list(fit = finish(means), se.fit = for_all_rows(errors, query))
  for (side in if (shape$interval != "none") c("lwr", "upr")) {
    result[[side]] <- finish(table_of(function(part) shape_limits(part, shape)[, side]))
  }
  c(result, list(df = interval_freedom(fit), residual.scale = noise_level(fit)))
}

average_prediction <- function(fit) {
  rows <- list(count = 1L, values = lapply(fit$design$variables, placeholder, 1))
  mixed_mean(fit, posterior_of(fit, rows, average_target(length(term_labels(fit))), "mean")$mean)
}
