#' The Gaussian process latent variable model
#'
#' A nonlinear map of data in a few dimensions. Each column of the centred data is a Gaussian
#' process of the unknown positions \eqn{X}, \eqn{N(0, K(X) + s^2 I)}. The fit maximises that
#' likelihood, times a wide normal prior on each position (of SD 4), over the positions and the
#' hyperparameters. It starts from the principal components and from the rows' neighbours (Isomap,
#' and then t-SNE), and goes on from the one that the model prefers. Early on, the rows that fit
#' worst are placed afresh, so that they can jump to another cluster. Beyond 2000 rows, so many find
#' the map's shape and the rest join them, so time and memory are linear in the rows. Cells may be
#' missing, and the order of the rows does not matter.
#'
#' Shrinking the positions and a length scale together would raise the objective without limit, so a
#' length scale is 1 (and a period \eqn{2\pi}{2 pi}) unless it is given; the positions are the ones
#' that the kernel measures distance in. A kernel may name them as `dim1`, `dim2` and so on.
#'
#' The positions creep for thousands of steps after the map has settled, so the search ends when ten
#' steps gain less than 0.002 in log likelihood for each cell (1e-6 up to 300 rows).
#'
#' @section Uncertain positions:
#' `positions = "bayes"` gives each position a normal posterior, and maximises a lower bound on the
#' evidence, which `logLik()` gives and by which fits can be compared. The length scales are learnt.
#' With `kernel = k_rbf()` each dimension has its own, so give `ndim` some to spare: those that are
#' not needed switch off, and come last. `plot(fit, which = "relevance")` shows them. The bound's
#' expectations are sums over a few nodes for each row, so any kernel serves.
#'
#' @section Counts, classes and mixed columns:
#' With a `family` there are two steps. [ppca()] with `ndim = NULL` gives each row scores, and the
#' map is that of the scores, each in units of its own error. So the map may be curved, but
#' `logLik()` and imputations are those of the linear step.
#'
#' @inheritParams ppca
#' @param x A numeric matrix or a data frame, with a row for each observation.
#' @param data A data frame.
#' @param ndim An integer, at most the rank of the data: the number of latent dimensions.
#'   `NULL` takes as many, up to 10, as `positions = "bayes"` leaves on for 300 of the rows.
#' @param kernel A [kernel][kernels] of the positions.
#' @param method `"exact"`, [inducing()] with a number of points, or `"auto"`, which is exact up to
#'   1500 rows and takes 100 learnt points beyond. An exact step costs \eqn{O(n^3)}.
#' @param positions A string: `"map"` for the prior on the positions, `"ml"` for none, or
#'   `"bayes"` to integrate over them, which takes 50 to 100 learnt points by default.
#' @param noise_sd A number to hold the noise SD, or `NULL` or [estimated()] to learn it.
#' @return A fit of class `woodbury_gplvm`, for [predict()][predict.woodbury_ppca] and
#'   [plot()][plot.woodbury_ppca]. `logLik()` is at the fitted positions, without their prior, and
#'   `coef()` gives the loadings of the best linear approximation to the map.
#' @inherit ppca references
#' @concept nonlinear dimensionality reduction
#' @concept manifold learning
#' @examples
#' fit <- gplvm(~ . - Species, iris, ndim = 2)
#' plot(fit, colour = iris$Species)
#' predict(fit, latent = c(0, 0))
#' @export
gplvm <- function(x, ...) UseMethod("gplvm", dispatch_object(x, ...))

#' @rdname gplvm
#' @export
gplvm.default <- function(
  x,
  ndim = 2,
  kernel = k_rbf(ard = FALSE),
  method = "auto",
  positions = c("map", "ml", "bayes"),
  noise_sd = NULL,
  center = TRUE,
  scale. = FALSE,
  subset = NULL,
  na.action = NULL,
  ...,
  family = "gaussian",
  size_sd = NULL
) {
  check_dots_empty("gplvm", ...)
  settings <- latent_settings(ndim, center, scale., family = family, size_sd = size_sd)
  learn <- gplvm_learner(settings, kernel, method, positions, noise_sd)
  selection <- new_selection(NULL, deferred(substitute(subset), subset), na.action)
  fields <- fit_latent(x, NULL, settings, selection, parent.frame(), learn, is_sensitive = TRUE)
  new_latent_fit("gplvm", fields, match.call())
}

#' @rdname gplvm
#' @export
gplvm.formula <- function(
  formula,
  data = NULL,
  ndim = 2,
  kernel = k_rbf(ard = FALSE),
  method = "auto",
  positions = c("map", "ml", "bayes"),
  noise_sd = NULL,
  center = TRUE,
  scale. = FALSE,
  subset = NULL,
  na.action = NULL,
  ...,
  family = "gaussian",
  size_sd = NULL
) {
  check_dots_empty("gplvm", ...)
  settings <- latent_settings(ndim, center, scale., family = family, size_sd = size_sd)
  learn <- gplvm_learner(settings, kernel, method, positions, noise_sd)
  selection <- new_selection(NULL, deferred(substitute(subset), subset), na.action)
  fields <- fit_latent(
    formula,
    data,
    settings,
    selection,
    parent.frame(),
    learn,
    is_sensitive = TRUE
  )
  new_latent_fit("gplvm", fields, match.call())
}

gplvm_learner <- function(shared, kernel, method, positions, noise_sd) {
  settings <- list(
    kernel = check_kernel(kernel),
    method = as_method(method),
    positions = check_choice(positions, c("map", "ml", "bayes"), "positions"),
    noise = expand_hyperparameter(check_hyperparameter(noise_sd, "noise_sd"), "noise_sd")
  )
  learn <- function(data, ndim) {
    learn_gplvm(data, ndim %||% map_dimensions(data, settings), settings)
  }
  function(data, ndim) {
    if (is.null(data$table)) {
      return(learn(data, ndim))
    }
    if (!is.null(noise_sd)) {
      abort("With a `family`, each column has its own noise, so `noise_sd` must not be given.")
    }
    settings$noise <<- expand_hyperparameter(estimated(lower = least_score_noise), "noise_sd")
    learn_gplvm_table(data, ndim, shared, learn)
  }
}

dimension_names <- function(ndim) paste0("dim", seq_len(ndim))

# The kernel with its scale pinned down, since the positions' scale is free. `size` is the data's.
latent_kernel <- function(kernel, ndim, size) {
  kernel <- fill_inputs(kernel, lapply(dimension_names(ndim), as.name))
  used <- kernel_expressions(kernel)
  unknown <- setdiff(labels_of(used$inputs), dimension_names(ndim))
  if (length(used$groups) > 0 || length(unknown) > 0 || length(used$inputs) == 0) {
    abort(
      "`kernel` must be a function of the positions (",
      listing(dimension_names(ndim)),
      ") alone, not ",
      format(kernel),
      "."
    )
  }
  unfit <- intersect(
    vapply(kernel_leaves(kernel), `[[`, "", "type"),
    c("auto", "change", "known", "graph")
  )
  if (length(unfit) > 0) {
    abort("The positions are learnt, so `kernel` must not have `k_", unfit[1], "()`.")
  }
  is_linear <- all(vapply(
    kernel_leaves(kernel),
    function(leaf) leaf$type %in% c("linear", "constant"),
    NA
  ))
  map_leaves(kernel, function(leaf) {
    if (leaf$type == "periodic") {
      leaf$period <- leaf$period %||% (2 * pi)
    }
    if (!is.null(leaf$ard) && leaf$type != "periodic") {
      leaf$lengthscale <- leaf$lengthscale %||% 1
    }
    if (leaf$type == "linear") {
      leaf$standardize <- FALSE
    }
    if (leaf$type == "linear" && is_linear) {
      leaf$sd <- leaf$sd %||% size
    }
    leaf
  })
}

# The data with each gap filled by PPCA, or by its column's mean if there is no room for noise.
filled_for_start <- function(data, ndim) {
  values <- column_matrix(data$columns)
  gaps <- is.na(values)
  if (!any(gaps)) {
    return(values)
  }
  linear <- if (ndim < ncol(values)) {
    tryCatch(learn_ppca(data, ndim), woodbury_error = function(error) NULL)
  }
  if (is.null(linear)) {
    return(replace(values, gaps, 0))
  }
  positions <- place_linearly(linear$model, linear$noise_sd, values, FALSE)$positions
  replace(values, gaps, multiply(positions, linear$model$loadings, transpose_right = TRUE)[gaps])
}

check_latent_size <- function(count, cells_for_row) {
  check_memory(
    as.double(count) * cells_for_row,
    paste("A GP-LVM on", counted(count, "row")),
    "Use `method = inducing()` with fewer points"
  )
}

# The starts are tried on inducing points, once those are much cheaper than the rows.
pilot_method <- function(method, count) {
  if (is_exact(method) && count > 3 * latent_points) inducing(latent_points) else method
}

# In length scales. A maximum gains the prior's density by shrinking the map, and pays nothing for
# the volume that it loses, so a prior as narrow as the map would squeeze its clusters together.
# This one only keeps outliers from flying off.
position_prior_sd <- 4

learn_gplvm <- function(data, ndim, settings) {
  is_bayes <- settings$positions == "bayes"
  method <- if (is_bayes) {
    bayes_method(settings$method, data, ndim)
  } else {
    method_for_latent(settings$method, data$count, ndim)
  }
  settings$prior_precision <- switch(settings$positions, ml = 0, map = position_prior_sd^-2, 1)
  filled <- filled_for_start(data, ndim)
  linear <- principal_axes(data, ndim, spare = 0, columns = as_columns(filled))
  size <- sqrt((sum(linear$squares) + linear$leftover) / length(filled))
  kernel <- latent_kernel(settings$kernel, ndim, size)
  names <- dimension_names(ndim)
  layout <- with_columns(list(labels = names), names, "plain")
  # Unwhitened, so that the first dimension is the widest.
  positions <- linear$scores / sqrt(linear$squares[1] / data$count)
  covariance <- compile_kernel(kernel, layout, positions)
  if (!all(is.na(c(covariance$parameters$prior_lower, settings$noise$prior_lower)))) {
    abort("`gplvm()` plugs in its hyperparameters, so `estimated()` must have no `prior`.")
  }
  problem <- list(
    values = column_matrix(data$columns),
    covariance = covariance,
    method = method,
    positions = positions,
    filled = filled,
    size = size,
    pilot = pilot_method(method, data$count),
    bayes = if (is_bayes) {
      list(scales = prior_scales(fill_inputs(settings$kernel, lapply(names, as.name))))
    }
  )
  found <- core(core_fit_latent, "gplvm", c(problem, settings[c("noise", "prior_precision")]))
  covariance$values <- found$values
  if (!is.null(method$points)) {
    method$points <- nrow(found$points)
  }
  model <- c(
    found[c("positions", "points", "weights", "reduction", "log_evidence")],
    list(
      covariance = covariance,
      noise_variance = found$noise_sd^2,
      prior_precision = settings$prior_precision,
      kernel = kernel,
      method = method,
      other_parameters = length(positions) - ndim * (ndim - 1) / 2,
      trouble = c(
        bound_note("The noise SD", found$noise_sd, found$noise_range),
        if (!found$converged) "The search for the positions stopped before it converged.",
        # The map then explains under a tenth of the variance.
        if (is.na(settings$noise$held) && found$noise_sd > 0.95 * size) {
          "The fit takes nearly all of the data for noise."
        }
      )
    )
  )
  if (is_bayes) {
    model <- with_standard_prior(
      model,
      c(found, list(kernel = settings$kernel)),
      problem$bayes$scales
    )
  }
  list(model = model, noise_sd = found$noise_sd, given = settings$noise)
}
