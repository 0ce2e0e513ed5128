#' woodbury: Bayesian linear regression, Gaussian processes and latent variable models
#'
#' The Gaussian family of Bayesian models, fitted like [lm()]. A number that you give is held,
#' `NULL` is learnt from the evidence, and every number is in the data's own units.
#' `vignette("coming-from")` puts the calls of lme4, mgcv, gstat and others beside these, and `??`
#' finds pages by terms such as "random effect", "GAM" or "nugget".
#'
#' @section Regression:
#' * [blr()] with a [prior][prior_normal], and [gpr()] with [kernels] and [lonlat()].
#' * [k_auto()] chooses the kernel, and [forecasts][woodbury-forecast] carry a series on.
#' * [Families][families]: classes, counts, shares, outliers and censoring. Also
#'   [extra zeros][woodbury-parameters] and [survival][woodbury-survival].
#' * [k_graph()] for areas, [k_known()] for pedigrees, and [space by time][woodbury-space-time].
#' * [Several responses][woodbury-responses]: co-kriging, and emulators of curves.
#' * [Uncertain hyperparameters][woodbury-integration]: their priors, and `integrate`.
#' * [predict()][predict.woodbury_gpr] and `simulate()`: intervals, moments, terms and derivatives.
#' * [hyperparameters()], [estimated()], [summary()][summary.woodbury_fit],
#'   [plot()][plot.woodbury_gpr], the [extractors][woodbury-extractors] and
#'   [diagnostics][woodbury-diagnostics].
#' * For a paper: [tests][woodbury-tests] and [random effects][woodbury-effects].
#' * After the fit: [cross_validate()], [add_observations()], [variance_shares()] and
#'   [suggest_points()].
#'
#' @section Large data:
#' [vecchia()], [inducing()], [data_chunks()] and [woodbury_config()].
#'
#' @section Latent variable models:
#' [ppca()], [dual_ppca()] and [gplvm()], with [predict()][predict.woodbury_ppca],
#' [plots][plot.woodbury_ppca] and [choose_ndim()].
#'
#' @section Building blocks:
#' [mvnormal()], [condition_on()], [log_density()], [kernel_matrix()], [gp_prior()] and
#' [woodbury_solve()].
#'
#' @section Other packages:
#' Fits work with [broom, emmeans, marginaleffects, sf and others][woodbury-ecosystem].
#'
#' @section Conditions and saved fits:
#' Errors have the class `woodbury_error` and warnings `woodbury_warning`. A fit is a plain list
#' that survives [saveRDS()] and opens in later versions; its fields are not part of the interface.
#'
#' @useDynLib woodbury, .registration = TRUE
#' @importFrom Rcpp evalCpp
#' @importFrom stats AIC BIC biplot coef confint family fitted formula logLik model.frame
#' @importFrom stats cooks.distance drop1
#' @importFrom stats anova deviance df.residual hatvalues model.matrix na.action rstandard
#' @importFrom stats nobs predict residuals screeplot sigma simulate terms update vcov weights
#' @keywords internal
"_PACKAGE"

# Each runs when its package loads, so woodbury never loads one.
.onLoad <- function(libname, pkgname) {
  hooks <- list(
    parsnip = register_parsnip_engine,
    marginaleffects = allow_marginaleffects,
    ggeffects = register_ggeffects
  )
  for (package in names(hooks)) {
    setHook(packageEvent(package, "onLoad"), hooks[[package]])
    if (isNamespaceLoaded(package)) hooks[[package]]()
  }
}
