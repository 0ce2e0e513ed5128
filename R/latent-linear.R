#' Probabilistic PCA and its dual
#'
#' Both model centred data as \eqn{Y = XW^\top + E}{Y = X W' + E}, with noise of variance \eqn{s^2}.
#' `ppca()` integrates out the positions, so each row is \eqn{N(0, WW^\top + s^2 I)}{N(0, W W' + s^2
#' I)}. `dual_ppca()` integrates out the loadings, so each column is \eqn{N(0, XX^\top + s^2
#' I)}{N(0, X X' + s^2 I)}; it is the linear case of [gplvm()].
#'
#' On complete data both have a closed form, from the leading singular vectors. With missing cells
#' `ppca()` maximises the likelihood of the observed ones, by parameter-expanded EM with SQUAREM
#' acceleration, and estimates the mean with the rest. `dual_ppca()` does the same with the
#' rows and columns exchanged, and integrates over the positions of rows with few cells. Dimensions
#' are ordered by variance, and each is signed so that its largest loading is positive (the first,
#' if several tie).
#'
#' Standard errors, imputations and draws allow for the error in the loadings and the noise, unless
#' `integrate = FALSE`. `logLik()` is the maximised likelihood either way.
#'
#' With `scale. = TRUE`, `coef()` and `sigma()` refer to the scaled columns, while predictions and
#' `logLik()` refer to the data as given. The package pcaMethods also has a function `ppca()`; write
#' `woodbury::ppca()` if both are attached.
#'
#' @section Factor analysis:
#' `noise = "each"` gives each column a noise of its own, and `sigma()` is then a vector. The result
#' is that of `factanal(rotation = "none")`, and [loadings()] and [varimax()] work on it. It is in
#' the data's units; with `scale. = TRUE`, multiply it by \eqn{\sqrt{n / (n - 1)}}{sqrt(n / (n -
#' 1))} for those of `factanal()`. There may be gaps, and more columns than rows. A noise that ends
#' near zero (a Heywood case) gives a warning.
#'
#' @section Counts, classes and mixed columns:
#' With a `family`, cell \eqn{(i, j)} has the linear predictor \eqn{m_j + w_j^\top x_i}{m[j] +
#' w[j]' x[i]} and its column's likelihood, with its own noise, dispersion or cut points. This is
#' the generalised linear latent variable model, of which item response theory is a case. `"auto"`,
#' and a column that a list leaves out, make a number normal, a logical binary, an ordered factor
#' ordinal and a factor or text categorical, with at most 64 classes. Any of the [families] serves
#' but Cox's, the beta-binomial, those with extra zeros, and links that bound the predictor.
#'
#' Counts also share a size for their row, such as a sample's depth, whose logarithm is a random
#' effect with the SD `size_sd`. It is no dimension of the map. A size that is known goes in the
#' formula, as in `~ . - depth + offset(log(depth))`.
#'
#' The positions are integrated out by expectation propagation, so `logLik()` is an approximation.
#' The loadings have a Student's t prior that the columns share, so that a rare column borrows from
#' the rest. `coef()` is on the link's scale, with a row for each of a column's unordered classes.
#'
#' @section Sparse matrices:
#' A sparse `Matrix` is centred and scaled without being filled in, and the fit shares its memory.
#' It must have no `NA`. Only a `family`, and answers that are as large as the data, make it dense.
#'
#' @section The number of dimensions:
#' `ndim = NULL` chooses up to 64, at the cost of a few fits, and the result is that of the number
#' chosen. On complete data that is by Minka's approximation to the evidence or, for factor
#' analysis, by BIC. With gaps or families it is the number that variational Bayes does not switch
#' off. [choose_ndim()] scores held-out cells instead.
#'
#' @param x A numeric matrix, a sparse `Matrix` or a data frame, with a row for each observation.
#' @param formula A one-sided formula, such as `~ . - class`.
#' @param data A data frame or, for `ppca()`, [data_chunks()].
#' @param ndim An integer below the rank of the data: the number of latent dimensions.
#'   `NULL` chooses it.
#' @param center,scale. Logical: subtract each column's mean, and divide by its SD?
#' @param subset A logical, numeric or character vector: the rows to use.
#' @param na.action A function such as [na.omit()]. By default incomplete rows are kept.
#' @param noise A string: one noise that is `"shared"`, or one for `"each"` column. `"auto"` shares
#'   it, unless `family` treats the columns one by one.
#' @param family A [family][families] or its name, for every column; a list of them, named by
#'   column; or `"auto"`, which reads each column's type.
#' @param size_sd A number to hold the SD of the rows' log sizes, 0 for none, or `NULL` to learn it.
#' @param integrate `"auto"`, `TRUE` or `FALSE`: [average over the loadings][woodbury-integration],
#'   or plug in the likelihood's maximum? `"auto"` averages with a `family`, and when cells are
#'   missing and rows are few. Otherwise it keeps the maximum, and allows for its error.
#' @param ... Must be empty.
#' @return A fit of class `woodbury_ppca` or `woodbury_dual_ppca`, for
#'   [predict()][predict.woodbury_ppca] and [plot()][plot.woodbury_ppca]. `coef()` gives the
#'   loadings, and `sigma()`, `logLik()`, `fitted()` and `residuals()` work too.
#' @references
#' Tipping, M. E. and Bishop, C. M. (1999). Probabilistic principal component analysis. *Journal of
#' the Royal Statistical Society B*, 61(3), 611--622.
#'
#' Lawrence, N. (2005). Probabilistic non-linear principal component analysis with Gaussian process
#' latent variable models. *Journal of Machine Learning Research*, 6, 1783--1816.
#'
#' Minka, T. P. (2000). Automatic choice of dimensionality for PCA. *Advances in Neural Information
#' Processing Systems*, 13, 598--604.
#' @examples
#' fit <- ppca(~ . - Species, iris, ndim = 2)
#' fit
#' plot(fit, colour = iris$Species)
#'
#' # Missing cells
#' air <- ppca(airquality[1:4], ndim = 2, scale. = TRUE)
#' head(predict(air, type = "imputed"))
#'
#' # Factor analysis
#' varimax(loadings(ppca(mtcars, 3, scale. = TRUE, noise = "each")))
#'
#' # Mixed types
#' cars <- transform(mtcars[1:9], cyl = ordered(cyl), vs = vs == 1, am = am == 1)
#' ppca(cars, ndim = NULL, family = "auto")
#' @concept principal component analysis
#' @concept factor analysis
#' @concept GLLVM
#' @concept item response theory
#' @concept ordination
#' @concept imputation
#' @export
ppca <- function(x, ...) UseMethod("ppca", dispatch_object(x, ...))

#' @rdname ppca
#' @export
ppca.default <- function(
  x,
  ndim = 2,
  center = TRUE,
  scale. = FALSE,
  subset = NULL,
  na.action = NULL,
  ...,
  noise = c("auto", "shared", "each"),
  family = "gaussian",
  size_sd = NULL,
  integrate = "auto"
) {
  check_dots_empty("ppca", ...)
  settings <- latent_settings(ndim, center, scale., integrate, family, size_sd)
  settings$noise <- check_choice(noise, c("auto", "shared", "each"), "noise")
  selection <- new_selection(NULL, deferred(substitute(subset), subset), na.action)
  fit_ppca(x, NULL, settings, selection, parent.frame(), match.call())
}

#' @rdname ppca
#' @export
ppca.formula <- function(
  formula,
  data = NULL,
  ndim = 2,
  center = TRUE,
  scale. = FALSE,
  subset = NULL,
  na.action = NULL,
  ...,
  noise = c("auto", "shared", "each"),
  family = "gaussian",
  size_sd = NULL,
  integrate = "auto"
) {
  check_dots_empty("ppca", ...)
  settings <- latent_settings(ndim, center, scale., integrate, family, size_sd)
  settings$noise <- check_choice(noise, c("auto", "shared", "each"), "noise")
  selection <- new_selection(NULL, deferred(substitute(subset), subset), na.action)
  fit_ppca(formula, data, settings, selection, parent.frame(), match.call())
}

#' @rdname ppca
#' @export
dual_ppca <- function(x, ...) UseMethod("dual_ppca", dispatch_object(x, ...))

#' @rdname ppca
#' @export
dual_ppca.default <- function(
  x,
  ndim = 2,
  center = TRUE,
  scale. = FALSE,
  subset = NULL,
  na.action = NULL,
  ...,
  integrate = "auto"
) {
  check_dots_empty("dual_ppca", ...)
  settings <- latent_settings(ndim, center, scale., integrate)
  selection <- new_selection(NULL, deferred(substitute(subset), subset), na.action)
  fit_dual_ppca(x, NULL, settings, selection, parent.frame(), match.call())
}

#' @rdname ppca
#' @export
dual_ppca.formula <- function(
  formula,
  data = NULL,
  ndim = 2,
  center = TRUE,
  scale. = FALSE,
  subset = NULL,
  na.action = NULL,
  ...,
  integrate = "auto"
) {
  check_dots_empty("dual_ppca", ...)
  settings <- latent_settings(ndim, center, scale., integrate)
  selection <- new_selection(NULL, deferred(substitute(subset), subset), na.action)
  fit_dual_ppca(formula, data, settings, selection, parent.frame(), match.call())
}

fit_ppca <- function(x, data, settings, selection, caller, call) {
  chunks <- if (is_formula(x)) data else x
  fields <- if (is_chunks(chunks)) {
    formula <- if (is_formula(x)) x else stats::as.formula("~ .", caller)
    selection <- chunk_selection(selection, list(environment(formula), caller))
    with_progress(fit_ppca_to_chunks(formula, chunks, settings, selection))
  } else {
    fit_latent(x, data, settings, selection, caller, ppca_learner(settings))
  }
  new_latent_fit("ppca", fields, call)
}

ppca_learner <- function(settings) {
  # Columns of their own types have no units in common.
  is_typed <- !is_plain_family(settings$family) &&
    is.null(read_column_families(settings$family)$all)
  function(data, ndim) {
    if (!is.null(data$table)) {
      if (settings$noise == "shared") {
        abort("With a `family`, each column has its own noise, so `noise` cannot be \"shared\".")
      }
      learn_table(data, ndim, settings)
    } else if (settings$noise == "each" || settings$noise == "auto" && is_typed) {
      learn_factors(data, ndim, settings$integrate)
    } else {
      learn_ppca(data, ndim %||% shared_dimensions(data), settings$integrate)
    }
  }
}

fit_dual_ppca <- function(x, data, settings, selection, caller, call) {
  learn <- function(data, ndim) {
    learn_dual_ppca(data, ndim %||% shared_dimensions(data), settings$integrate)
  }
  new_latent_fit("dual_ppca", fit_latent(x, data, settings, selection, caller, learn), call)
}

fit_ppca_to_chunks <- function(formula, chunks, settings, selection) {
  needs_rows <- c(
    `integrate = TRUE` = isTRUE(settings$integrate),
    family = !is_plain_family(settings$family) || !is.null(settings$size_sd)
  )
  if (any(needs_rows)) {
    name <- names(which(needs_rows))[1]
    abort("`", name, "` needs the rows, so `ppca()` cannot use it with `data_chunks()`.")
  }
  total <- summarise_latent_chunks(chunks, function(data) latent_request(formula, data), selection)
  summary <- total$summary
  moments <- list(means = summary$means, squares = rowSums(summary$lower^2))
  cells <- rep(summary$count, length(summary$means))
  data <- latent_summary(total$design, moments, cells, summary$count, settings)
  # These rows have the same cross-products as the data.
  root <- cbind(summary$lower, if (!data$center) sqrt(summary$weight) * summary$means)
  data$columns <- as_columns(t(root / data$standard$scale))
  c(total["design"], finish_latent(ppca_learner(settings)(data, settings$ndim), data))
}
