# PPCA with missing cells: EM steps from the core, accelerated by SQUAREM (Varadhan and Roland
# 2008).

learn_ppca_with_gaps <- function(data, ndim) {
  values <- data$values
  width <- ncol(values)
  found <- principal_axes(data, ndim, values = replace(values, is.na(values), 0))
  start <- spectral_maximum(found, data$count, width)
  # In these units all parameters are comparable, whatever the data's.
  unit <- sqrt((sum(found$squares) + found$leftover) / sum(data$cells))
  lowest <- log(1e-5)
  unpack <- function(at) {
    list(
      mean = unit * at[seq_len(width)],
      loadings = unit * matrix(at[width + seq_len(width * ndim)], width),
      noise_variance = (unit * exp(max(at[length(at)], lowest)))^2
    )
  }
  step <- function(at) {
    progress_step(0.02)
    next_model <- core(core_ppca_step, unpack(at), values, data$center)
    noise <- max(log(sqrt(max(next_model$noise_variance, 0)) / unit), lowest)
    list(
      value = next_model$log_likelihood,
      to = c(next_model$mean / unit, next_model$loadings / unit, noise)
    )
  }
  # Filling the gaps with zeros shrank the loadings.
  loadings <- scale_columns(found$axes, pmax(start$lengths, 1e-3 * unit)) *
    data$count *
    width /
    sum(data$cells)
  best <- squarem(
    step,
    c(numeric(width), loadings / unit, log(sqrt(start$noise) / unit)),
    1e-7 + 1e-10 * sum(data$cells)
  )
  model <- unpack(best$at)
  axes <- svd(model$loadings, nv = 0)
  standard <- data$standard
  standard$centre <- standard$centre + standard$scale * model$mean
  variances <- axes$d^2 + model$noise_variance
  on_bound <- best$at[length(best$at)] < lowest + 1
  list(
    noise_sd = sqrt(model$noise_variance),
    model = list(
      loadings = scale_columns(axes$u, axes$d * leading_signs(axes$u)),
      standard = standard,
      log_evidence = best$value,
      other_parameters = start$other_parameters,
      shares = variances / (sum(axes$d^2) + width * model$noise_variance),
      trouble = if (on_bound) {
        paste0(
          "The noise SD ended on its lower bound: the observed cells have a rank of ",
          ndim,
          " or less."
        )
      } else if (!best$converged) {
        "EM stopped before it converged. Fewer dimensions may help."
      }
    )
  )
}

# `step(at)` gives the `value` at a point and where EM goes `to` from it. Each cycle extrapolates
# two steps, and falls back on them if that does worse.
squarem <- function(step, at, tolerance, most_cycles = 1000) {
  first <- step(at)
  longest <- 1
  for (cycle in seq_len(most_cycles)) {
    second <- step(first$to)
    change <- first$to - at
    bend <- second$to - first$to - change
    length <- min(max(sqrt(sum(change^2) / sum(bend^2)), 1, na.rm = TRUE), longest)
    at <- at + 2 * length * change + length^2 * bend
    trial <- step(at)
    if (length > 1 && is.finite(trial$value) && all(is.finite(trial$to))) {
      at <- trial$to
      trial <- step(at)
    }
    if (isTRUE(trial$value >= second$value)) {
      if (length == longest) longest <- 4 * longest
    } else {
      at <- second$to
      trial <- step(at)
      longest <- max(1, longest / 4)
    }
    if (!is.finite(trial$value)) {
      abort("The likelihood is not finite: `ndim` is too large for the rank of the observed cells.")
    }
    gain <- trial$value - first$value
    first <- trial
    if (gain < tolerance) break
  }
  list(at = at, value = first$value, converged = gain < 100 * tolerance)
}
