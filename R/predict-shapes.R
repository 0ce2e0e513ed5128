# From a mean and an epistemic variance to each shape that predict() returns.

interval_freedom <- function(fit) if (noise_is_estimated(fit$noise)) fit$noise$freedom else Inf

half_width <- function(fit, variance, level) {
  stats::qt((1 + level) / 2, interval_freedom(fit)) * sqrt(variance)
}

# Values for the complete rows, spread over all rows and named.
for_all_rows <- function(values, query) {
  values <- fill_rows(values, query$known)
  if (is.matrix(values)) {
    rownames(values) <- query$names
  } else {
    names(values) <- query$names
  }
  values
}

wanted_for <- function(shape) if (shape$se.fit || shape$interval != "none") "variance" else "mean"

shape_response <- function(fit, query, shape) {
  at <- answer_query(fit, query, wanted_for(shape))
  result <- at$mean
  if (shape$interval != "none") {
    half <- half_width(fit, at$variance + (query$aleatoric %||% 0), shape$level)
    result <- cbind(fit = result, lwr = result - half, upr = result + half)
  }
  result <- for_all_rows(result, query)
  if (!shape$se.fit) {
    return(result)
  }
  list(
    fit = result,
    se.fit = for_all_rows(sqrt(at$variance), query),
    df = interval_freedom(fit),
    residual.scale = fit$noise$sd
  )
}

shape_moments <- function(fit, query) {
  at <- answer_query(fit, query, "variance")
  columns <- list(
    mean = at$mean,
    variance = at$variance + query$aleatoric,
    epistemic = at$variance,
    aleatoric = query$aleatoric
  )
  names <- if (query$automatic) .set_row_names(length(query$names)) else make.unique(query$names)
  structure(lapply(columns, fill_rows, query$known), class = "data.frame", row.names = names)
}

shape_joint <- function(fit, query) {
  count <- length(query$names)
  check_memory(
    3 * count^2,
    paste("The joint covariance of", counted(count, "row")),
    "Use `type = \"moments\"` or `simulate()`"
  )
  at <- answer_query(fit, query, "covariance")
  covariance <- at$covariance
  if (!is.null(query$aleatoric)) {
    diag(covariance) <- diag(covariance) + query$aleatoric
  }
  if (!all(query$known)) {
    covariance <- fill_rows(t(fill_rows(covariance, query$known)), query$known)
  }
  new_mvnormal(for_all_rows(at$mean, query), covariance)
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
  table_of <- function(field) {
    matrix(
      as.double(unlist(lapply(parts, `[[`, field))),
      query$rows$count,
      length(chosen),
      dimnames = list(NULL, labels[chosen])
    )
  }
  constant <- if (is.null(target$moved)) average_prediction(fit) else 0
  finish <- function(values) structure(for_all_rows(values, query), constant = constant)
  means <- table_of("mean")
  if (wanted == "mean") {
    return(finish(means))
  }
  variances <- table_of("variance")
  result <- list(fit = finish(means), se.fit = for_all_rows(sqrt(variances), query))
  if (shape$interval != "none") {
    half <- half_width(fit, variances + (query$aleatoric %||% 0), shape$level)
    result[c("lwr", "upr")] <- list(finish(means - half), finish(means + half))
  }
  c(result, list(df = interval_freedom(fit), residual.scale = fit$noise$sd))
}

average_prediction <- function(fit) {
  rows <- list(count = 1L, values = lapply(fit$design$variables, placeholder, 1))
  posterior_of(fit, rows, average_target(length(term_labels(fit))), "mean")$mean
}
