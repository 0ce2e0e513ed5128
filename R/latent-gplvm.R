#' The Gaussian process latent variable model
#'
#' A nonlinear map of data in a few dimensions. Each column of the centred data is a Gaussian
#' process of the unknown positions \eqn{X}, \eqn{N(0, K(X) + s^2 I)}. The fit maximises that
#' likelihood, times a \eqn{N(0, I)} prior on each position, over the positions and the
#' hyperparameters, starting from [dual_ppca()]. Early on, the rows that fit worst are placed
#' afresh, so that they can jump to another cluster. Cells may be missing.
#'
#' Shrinking the positions and a length scale together would raise the objective without limit, so a
#' length scale is 1 (and a period \eqn{2\pi}{2 pi}) unless it is given; the positions are the ones
#' that the kernel measures distance in. A kernel may name them as `dim1`, `dim2` and so on.
#'
#' The positions creep for thousands of steps after the map has settled, so the search ends when ten
#' steps gain less than 0.002 in log likelihood for each cell (1e-6 up to 300 rows). If it finds
#' less structure than a linear model does, it starts again with the noise held low at first.
#'
#' @inheritParams ppca
#' @param data A data frame.
#' @param ndim An integer, at most the rank of the data: the number of latent dimensions.
#' @param kernel A [kernel][kernels] of the positions.
#' @param method `"exact"`, [inducing()] with a number of points, or `"auto"`, which is exact up to
#'   1500 rows and takes 100 learnt points beyond. An exact step costs \eqn{O(n^3)}.
#' @param positions A string: `"map"` for the prior on the positions, or `"ml"` for none.
#' @param noise_sd A number to hold the noise SD, or `NULL` or [estimated()] to learn it.
#' @return A fit of class `woodbury_gplvm`, for [predict()][predict.woodbury_ppca] and
#'   [plot()][plot.woodbury_ppca]. `logLik()` is at the fitted positions, without their prior, and
#'   `coef()` gives the loadings of the best linear approximation to the map.
#' @inherit ppca references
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
  positions = c("map", "ml"),
  noise_sd = NULL,
  center = TRUE,
  scale. = FALSE,
  subset = NULL,
  na.action = NULL,
  ...
) {
  check_dots_empty("gplvm", ...)
  fit_gplvm(x, environment(), parent.frame(), match.call())
}

#' @rdname gplvm
#' @export
gplvm.formula <- function(
  formula,
  data = NULL,
  ndim = 2,
  kernel = k_rbf(ard = FALSE),
  method = "auto",
  positions = c("map", "ml"),
  noise_sd = NULL,
  center = TRUE,
  scale. = FALSE,
  subset = NULL,
  na.action = NULL,
  ...
) {
  check_dots_empty("gplvm", ...)
  fit_gplvm(formula, environment(), parent.frame(), match.call())
}

fit_gplvm <- function(x, frame, caller, call) {
  settings <- list(
    kernel = check_kernel(frame$kernel),
    method = as_method(frame$method),
    prior_precision = as.double(
      check_choice(frame$positions, c("map", "ml"), "positions") == "map"
    ),
    noise = expand_hyperparameter(check_hyperparameter(frame$noise_sd, "noise_sd"), "noise_sd")
  )
  method <- settings$method
  if (method$name == "vecchia" || !is.null(dim(method$points)) || is.list(method$points)) {
    abort(
      "`method` must be \"auto\", \"exact\" or `inducing()` with a number of points, ",
      "since the positions are not known yet."
    )
  }
  fields <- fit_latent(x, frame, caller, function(data, ndim) learn_gplvm(data, ndim, settings))
  report_trouble(new_fit("gplvm", fields, call))
}

dimension_names <- function(ndim) paste0("dim", seq_len(ndim))

# The kernel with its scale pinned down, since the positions' scale is free. `size` is the data's.
latent_kernel <- function(kernel, ndim, size) {
  kernel <- fill_inputs(kernel, lapply(dimension_names(ndim), as.name))
  used <- kernel_expressions(kernel)
  unknown <- setdiff(vapply(used$inputs, label_of, ""), dimension_names(ndim))
  if (length(used$groups) > 0 || length(unknown) > 0 || length(used$inputs) == 0) {
    abort(
      "`kernel` must be a function of the positions (",
      listing(dimension_names(ndim)),
      ") alone, not ",
      format(kernel),
      "."
    )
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
  values <- data$values
  gaps <- is.na(values)
  if (!any(gaps)) {
    return(values)
  }
  linear <- if (ndim < ncol(values)) {
    tryCatch(learn_ppca(data, ndim), woodbury_error = function(error) NULL)
  }
  values[gaps] <- 0
  if (!is.null(linear)) {
    model <- list(
      mean = numeric(ncol(values)),
      loadings = linear$model$loadings,
      noise_variance = linear$noise_sd^2
    )
    values[gaps] <- multiply(
      core(core_ppca_place, model, data$values)$positions,
      model$loadings,
      transpose_right = TRUE
    )[gaps]
  }
  values
}

# All that the search needs: the covariance, starts, bounds, and the noise of the linear model.
gplvm_problem <- function(data, ndim, settings) {
  filled <- filled_for_start(data, ndim)
  found <- principal_axes(data, ndim, spare = 0, values = filled)
  size <- sqrt((sum(found$squares) + found$leftover) / length(filled))
  kernel <- latent_kernel(settings$kernel, ndim, size)
  names <- dimension_names(ndim)
  layout <- list(
    labels = names,
    owner = names,
    name = names,
    spherical = logical(ndim),
    is_level = logical(ndim)
  )
  # Unwhitened, so that the first dimension is the widest, with an SD of one length scale.
  positions <- found$scores / sqrt(found$squares[1] / data$count)
  covariance <- compile_kernel(kernel, layout, positions)
  table <- covariance$parameters
  scales <- table$held[table$parameter == "lengthscale" & !is.na(table$held)]
  unit <- if (length(scales) > 0) stats::median(scales) else 1
  smoother <- compile_kernel(
    k_rbf(inputs = names, sd = 1, lengthscale = 0.7 * unit),
    layout,
    positions
  )
  typical <- sds_for(covariance, rep(size, length(covariance$products)))
  range <- search_range(
    table,
    typical * ifelse(table$parameter == "sd", 2.2, 1),
    1e-3 * typical,
    1e3 * typical
  )
  covariance$values <- range$start
  noise <- search_range(settings$noise, 0.1 * size, 1e-4 * size, 2 * size)
  free <- c(covariance$free, is.na(settings$noise$held))
  list(
    values = data$values,
    cells = sum(data$cells),
    positions = unit * positions,
    unit = unit,
    smoother = smoother,
    covariance = covariance,
    kernel = kernel,
    noise = noise,
    free = free,
    start = log(c(range$start, noise$start))[free],
    lower = log(c(range$lower, noise$lower))[free],
    upper = log(c(range$upper, noise$upper))[free],
    prior_precision = settings$prior_precision,
    linear_noise = sqrt(found$leftover / length(filled)),
    size = size
  )
}

learn_gplvm <- function(data, ndim, settings) {
  method <- settings$method
  if (method$name == "auto") {
    method <- if (data$count <= 1500) new_method("exact") else inducing(100, learn = TRUE)
  }
  cells <- data$count *
    if (method$name == "exact") 4 * data$count else 4 * min(method$points, data$count) + 100 * ndim
  check_memory(
    cells,
    paste("A GP-LVM on", counted(data$count, "row")),
    "Use `method = inducing()` with fewer points"
  )
  problem <- gplvm_problem(data, ndim, settings)
  problem$method <- method
  found <- search_gplvm(problem)
  collapsed <- function(found) {
    is.na(settings$noise$held) &&
      sqrt(found$state$noise_variance) > max(1.3 * problem$linear_noise, 0.3 * problem$size)
  }
  if (collapsed(found)) {
    again <- search_gplvm(problem, spread = 1.5, held_noise = 0.03 * problem$size)
    if (again$value > found$value) found <- again
  }
  state <- found$state
  noise_sd <- sqrt(state$noise_variance)
  if (method$name == "inducing") {
    method$points <- nrow(state$points)
  }
  model <- c(
    map_of(problem, state),
    list(
      kernel = problem$kernel,
      method = method,
      other_parameters = length(state$positions) - ndim * (ndim - 1) / 2,
      passes = found$passes,
      trouble = c(
        bound_note("The noise SD", noise_sd, problem$noise),
        if (!found$converged) "The search for the positions stopped before it converged.",
        if (is.na(settings$noise$held) && noise_sd > 0.95 * problem$size) {
          "The fit takes nearly all of the data for noise."
        }
      )
    )
  )
  list(model = model, noise_sd = noise_sd, given = settings$noise)
}
