# What responses that are fitted together answer. See responses-stacked.R for the form.

#' @export
function_view.woodbury_stacked <- function(form, fit, k, memo) {
  derived_view(fit, k, memo, form$parts[[1]])
}

# posterior_of() for the responses that are `chosen`, one after another.
stacked_posterior <- function(form, fit, chosen, rows, target, wanted) {
  cells_at <- function(rows) {
    loadings <- form$loadings[rep(chosen, each = rows$count), , drop = FALSE]
    cell_rows(
      rows,
      rep(seq_len(rows$count), length(chosen)),
      loadings,
      mean_columns(form, fit, rows, target)
    )
  }
  part <- form$parts[[1]]
  linear <- length(part$design$linear$labels)
  is_kernel <- seq_along(target$included) > length(fit$design$linear$labels)
  inner <- target
  inner$included <- c(rep(1, linear), target$included[is_kernel])
  inner$averaged <- c(numeric(linear), target$averaged[is_kernel])
  inner$available <- c(target$available, loadings_label)
  if (any(inner$averaged != 0)) {
    if (length(chosen) > 1) {
      abort(
        "With several responses, joint results and draws cannot centre a term, ",
        "or hold one at its average."
      )
    }
    inner$reference <- cells_at(active_rows(fit$rows))
  }
  if (!is.null(target$moved)) {
    step <- rep(rep_len(target$moved$step, rows$count), length(chosen))
    inner$moved <- c(lapply(target$moved[c("above", "below")], cells_at), list(step = step))
  }
  at <- posterior_of(part, cells_at(rows), inner, wanted)
  at$mean <- at$mean + c(outer(constant_weights(target, rows), form$centre[chosen]))
  at
}

#' @export
response_posterior.woodbury_stacked <- function(form, view, rows, target, wanted) {
  stacked_posterior(form, view$whole, view$k, rows, target, wanted)
}

#' @export
joint_posterior.woodbury_stacked <- function(form, fit, rows, target, wanted) {
  at <- stacked_posterior(form, fit, seq_along(form$centre), rows, target, wanted)
  if (wanted == "draws") {
    return(list(draws = at$mean + at$draws))
  }
  list(mean = mixed_mean(form$parts[[1]], at$mean), covariance = at$covariance)
}

#' @export
response_noise.woodbury_stacked <- function(form, view, rows) {
  if (!anyNA(form$held)) {
    return(form$held[view$k]^2 / row_weights(rows))
  }
  each <- lapply(seq_along(form$kept), function(level) {
    rows$values[[level_label]] <- factor(rep(level, rows$count), seq_along(form$kept))
    form$loadings[view$k, level]^2 * predictive_noise(form$parts[[1]], rows)
  })
  Reduce(`+`, each)
}

#' @export
response_left_out.woodbury_stacked <- function(form, view) {
  part <- form$parts[[1]]
  inner <- remembered(view$memo, "left out", leave_one_out(part, part$rows))
  rows <- active_rows(view$whole$rows)
  loadings <- form$loadings[view$k, ]
  cells <- match(seq_len(rows$count * length(loadings)), part$rows$places)
  weights <- cell_weights(form, t(matrix(!is.na(cells), length(loadings))), view$k)
  at_level <- function(values, level) {
    take_rows(as.matrix(values), cells[seq(level, length(cells), length(loadings))])
  }
  total <- function(values, power) {
    parts <- lapply(which(colSums(weights != 0) > 0), function(level) {
      own <- weights[, level]^power * at_level(values, level)
      replace(own, weights[, level] == 0, 0)
    })
    Reduce(`+`, parts, matrix(0, rows$count, NCOL(values)))
  }
  shares <- inner$shares
  list(
    mean = total(inner$mean, 1) + form$centre[view$k],
    variance = total(inner$variance, 2),
    noise = response_noise(form, view, rows),
    shares = if (is.matrix(shares)) at_level(shares, max(which(loadings != 0), 1)) else shares
  )
}

#' @export
response_coefficients.woodbury_stacked <- function(form, fit, wanted) {
  part <- form$parts[[1]]
  width <- length(form$origin)
  is_constant <- coefficient_names(fit) == "(Intercept)"
  map <- kronecker(form$loadings, diag(1, width) - outer(is_constant, form$origin * !is_constant))
  inner <- coefficient_estimates(part)
  mean <- c(map %*% replace(inner, is.na(inner), 0)) + c(outer(is_constant, form$centre))
  unknown <- c(kronecker(form$loadings != 0, diag(1, width)) %*% is.na(inner)) > 0
  covariance <- map %*% tcrossprod(coefficient_covariance(part), map)
  as_columns <- function(values) matrix(replace(values, unknown, NA), width, length(form$centre))
  list(mean = as_columns(mean), variance = as_columns(diag(covariance)), covariance = covariance)
}

# The root of the noise's covariance between the responses, for the inner `noise`.
stacked_noise_root <- function(form, noise) {
  count <- length(form$kept)
  if (!anyNA(form$held)) {
    return(diag(form$held, length(form$held)))
  }
  levels <- if (count > 1) noise$coefficients[seq_len(count)] else 0
  scale_columns(
    form$loadings,
    noise$sd * exp(levels - sum(levels * noise$bases[[1]]$centre[seq_len(count)][count > 1]))
  )
}

log_noise_sds <- function(form, noise) log(rowSums(stacked_noise_root(form, noise)^2)) / 2

#' @export
noise_root.woodbury_stacked <- function(form, fit) {
  root <- stacked_noise_root(form, form$parts[[1]]$noise)
  root / (sqrt(rowSums(root^2)) + 1e-150)
}

# The `mean` and `sd` of `read(noise, values)`, given the inner noise and the kernel's values, over
# an integrated fit's components.
stacked_report <- function(form, read) {
  part <- form$parts[[1]]
  mixture <- mixture_of(part)
  if (is.null(mixture)) {
    return(delta_report(part, read))
  }
  each <- lapply(seq_along(mixture$shares), function(k) {
    read(component_noise(part$noise, mixture, k), mixture$values[, k])
  })
  moments <- apply(do.call(cbind, each), 1, weighted_moments, mixture$shares)
  # The components keep only the spread that changes predictions. What the data pin down may have
  # little of that, and there the delta method holds.
  local <- delta_report(part, read)$sd
  sds <- pmax(vapply(moments, `[[`, 0, "sd"), ifelse(local < 0.5, local, 0), na.rm = TRUE)
  list(mean = vapply(moments, `[[`, 0, "mean"), sd = sds)
}

# The same at the evidence's maximum, by the delta method.
delta_report <- function(part, read) {
  values <- part$model$covariance$values
  free <- which(part$model$covariance$free)
  covariance <- part$model$log_covariance %||% matrix(0, 0, 0)
  moved_by <- function(steps) {
    noise <- part$noise
    own <- c(steps[seq_along(steps) > length(free)], numeric(1 + length(noise$coefficients)))
    noise$sd <- noise$sd * exp(own[1])
    noise$coefficients <- noise$coefficients + own[1 + seq_along(noise$coefficients)]
    read(noise, replace(values, free, values[free] * exp(c(steps, 0 * free)[seq_along(free)])))
  }
  mean <- moved_by(numeric())
  slope_by <- function(k) (moved_by(1e-6 * (seq_len(nrow(covariance)) == k)) - mean) / 1e-6
  slopes <- matrix(vapply(seq_len(nrow(covariance)), slope_by, mean), length(mean))
  list(mean = mean, sd = sqrt(rowSums((slopes %*% covariance) * slopes)))
}

#' @export
form_hyperparameters.woodbury_stacked <- function(form, fit, level) {
  part <- form$parts[[1]]
  covariance <- part$model$covariance
  names <- fit$design$responses
  pairs <- effect_pairs(length(names))
  rows_for <- function(term, parameter, read, is_held) {
    found <- stacked_report(form, function(noise, values) stretched_covariance(read(noise, values)))
    is_sd <- seq_along(found$mean) <= length(names)
    at <- function(score) {
      values <- found$mean + if (score != 0) score * replace(found$sd, is_held, NA) else 0
      ifelse(is_sd, ifelse(found$mean %in% c(-Inf, NaN), 0, exp(values)), tanh(values))
    }
    score <- stats::qnorm((1 + level) / 2)
    inputs <- c(names, paste(names[pairs[, 2]], names[pairs[, 1]], sep = ", "))
    data.frame(
      term,
      parameter = ifelse(is_sd, parameter, "correlation"),
      input = inputs,
      estimate = at(0),
      lwr = at(-score),
      upr = at(score),
      fixed = seq_along(is_sd) %in% is_held
    )
  }
  inner <- hyperparameter_limits(part, level)[seq_along(covariance$values), ]
  is_own <- function(leaf) identical(covariance$layout$owner[leaf$columns[1]], loadings_label)
  tables <- lapply(Filter(is_own, effects_leaves(covariance)), function(leaf) {
    term <- covariance$parameters$term[leaf$mixing[1]]
    read <- function(noise, values) {
      tcrossprod(form$loadings %*% effects_root(leaf, log(values[leaf$mixing])))
    }
    is_held <- form$kept[!covariance$free[leaf$mixing[seq_along(form$kept)]]]
    own <- rows_for(term, "sd", read, is_held)
    # The term's own held SD then stands for them all.
    rbind(
      own[own$parameter != "sd" | length(is_held) < length(form$kept), ],
      inner[setdiff(which(inner$term == term), leaf$mixing), ]
    )
  })
  read <- function(noise, values) tcrossprod(stacked_noise_root(form, noise))
  noise <- rows_for("noise", "noise_sd", read, which(!is.na(form$held)))
  noise[noise$parameter == "correlation", c("lwr", "upr")] <- NA
  table <- do.call(
    rbind,
    c(tables, list(noise[noise$parameter == "noise_sd" | !is.null(form$shared), ]))
  )
  `rownames<-`(table[!is.na(table$estimate), ], NULL)
}
