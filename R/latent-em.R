# PPCA with missing cells, by EM.

learn_ppca_with_gaps <- function(data, ndim) {
  values <- data$values
  width <- ncol(values)
  check_memory(
    ndim^2 * (5 * width + 500),
    paste("EM in", counted(ndim, "dimension")),
    "Lower `ndim`"
  )
  found <- principal_axes(data, ndim, values = replace(values, is.na(values), 0))
  start <- spectral_maximum(found, data$count, width)
  size <- sqrt((sum(found$squares) + found$leftover) / sum(data$cells))
  # Filling the gaps with zeros shrank the loadings, and EM cannot revive one of no length.
  lengths <- pmax(start$lengths, 1e-3 * size) * data$count * width / sum(data$cells)
  first <- list(loadings = scale_columns(found$axes, lengths), noise_variance = start$noise)
  problem <- list(start = first, values = values, center = data$center, size = size)
  model <- core(core_fit_latent, "ppca", problem)
  axes <- svd(model$loadings, nv = 0)
  standard <- data$standard
  standard$centre <- standard$centre + standard$scale * model$mean
  variances <- axes$d^2 + model$noise_variance
  list(
    noise_sd = sqrt(model$noise_variance),
    model = list(
      loadings = scale_columns(axes$u, axes$d * leading_signs(axes$u)),
      standard = standard,
      log_evidence = model$log_evidence,
      other_parameters = start$other_parameters,
      shares = variances / (sum(axes$d^2) + width * model$noise_variance),
      trouble = if (model$on_bound) {
        paste0(
          "The noise SD ended on its lower bound: the observed cells have a rank of ",
          ndim,
          " or less."
        )
      } else if (!model$converged) {
        "EM stopped before it converged. Fewer dimensions may help."
      }
    )
  )
}
