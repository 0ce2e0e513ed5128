# The steps that every latent variable model takes from its arguments to a fit.

latent_settings <- function(
  ndim,
  center,
  scale,
  integrate = "auto",
  family = NULL,
  size_sd = NULL
) {
  holds <- is.null(size_sd) || is_numbers(size_sd) && length(size_sd) == 1 && size_sd >= 0
  list(
    ndim = if (!is.null(ndim)) check_count(ndim, "ndim"),
    integrate = check_integrate(integrate),
    family = family,
    size_sd = check_rule(holds, size_sd, "size_sd", "NULL, or one number that is not negative"),
    center = check_flag(center, "center"),
    scale = check_flag(scale, "scale.")
  )
}

# The fields that all latent fits share. `learn(data, ndim)` returns the `model` and the `noise_sd`,
# and perhaps what was `given` of that, and the `parameters` that hyperparameters() lists.
# If it `is_sensitive` to rounding, it gets the rows in an order that depends on their values alone.
fit_latent <- function(x, data, settings, selection, caller, learn, is_sensitive = FALSE) {
  data <- if (is_formula(x)) check_data(data, "data")
  if (is_chunks(x) || is_chunks(data)) {
    abort("Of the latent variable models, only `ppca()` takes `data_chunks()`.")
  }
  envs <- list(environment(x) %||% caller, caller)
  selection <- selection_in(selection, data %||% if (is.data.frame(x)) x, envs)
  made <- read_latent(if (is_sensitive) as_dense(x) else x, data, selection, settings)
  if (!is.null(settings$size_sd) && !any(has_row_size(made$design$table))) {
    abort("`size_sd` needs some columns with a `family` for counts.")
  }
  order <- if (is_sensitive) order_by_values(latent_values(made$design, made$rows))
  rows <- if (is_sensitive) subset_rows(made$rows, order) else made$rows
  standardised <- standardise_latent(made$design, rows, settings)
  fields <- finish_latent(with_progress(learn(standardised, settings$ndim)), standardised)
  for (name in if (is_sensitive) intersect(c("positions", "position_sds"), names(fields$model))) {
    fields$model[[name]][order, ] <- fields$model[[name]]
  }
  c(made, fields)
}

# By the first columns, which does not depend on their units, and then by all.
order_by_values <- function(values) {
  first <- lapply(seq_len(min(ncol(values), 20)), function(j) values[, j])
  do.call(order, c(first, list(row_keys_of(values))))
}

row_keys_of <- function(values) scrambled(replace(values, is.na(values), Inf))

# As from standardise_latent(), for `values` that are centred already.
bare_latent_data <- function(values) {
  standard <- list(centre = numeric(ncol(values)), scale = rep(1, ncol(values)))
  list(
    standard = standard,
    columns = as_columns(values),
    cells = colSums(!is.na(values)),
    squares = colSums(values^2, na.rm = TRUE),
    count = nrow(values),
    center = FALSE
  )
}

finish_latent <- function(learnt, data) {
  model <- learnt$model
  model$standard <- model$standard %||% data$standard
  model$count <- data$count
  model$missing_cells <- sum(data$count - data$cells)
  # The density of the data as given, not as scaled.
  model$log_evidence <- model$log_evidence - sum(data$cells * log(data$standard$scale))
  model$other_parameters <- model$other_parameters + length(data$cells) * data$center
  noise <- list(
    sd = learnt$noise_sd,
    given = learnt$given %||% expand_hyperparameter(NULL, "noise_sd")
  )
  noise$table <- learnt$parameters
  list(model = model, noise = noise)
}

new_latent_fit <- function(name, fields, call) {
  # Where stats::loadings() looks.
  if (!is.null(fields$model$loadings)) {
    fields$loadings <- structure(latent_loadings(fields), class = "loadings")
  }
  fit <- new_fit(name, fields, call)
  class(fit) <- c(if (!is.null(fields$design$table)) "woodbury_table", class(fit))
  report_trouble(fit)
}
