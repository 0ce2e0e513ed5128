#' Use fits with other packages
#'
#' None of these packages is needed to install woodbury; each method appears when its package is
#' loaded. An argument that a package documents for `lm()`, `glm()` or `lmer()` is honoured, or else
#' is an error.
#'
#' * **broom** or **generics**: `tidy()` gives a regression's coefficients with their tests, or the
#'   loadings of a latent variable model. With kernel or group terms it adds the hyperparameters,
#'   laid out as by broom.mixed. `glance()` gives
#'   one row for the fit. `augment()` adds `.fitted` and `.resid`, or the positions as `.dim1` and
#'   so on. For **sf** data it gives an sf object. **mice**'s `pool()` pools the coefficients.
#' * **ggplot2**: `autoplot()`, and `geom_smooth(method = gpr)` or `method = blr`, whose band is the
#'   function's.
#' * **emmeans**: `emmeans()` and `joint_tests()`. The grid of a [gpr()] fit has the joint posterior
#'   of the function, with group terms and [k_group()] at zero. Make a numeric input a factor of the
#'   grid with `at`. Degrees of freedom are [Satterthwaite's][woodbury-tests].
#'   Ordered classes have only `mode = "latent"`, and `vcov.` needs a fit with one
#'   response and no kernel.
#' * **insight**: `get_predicted()` takes `newdata`, `include_random`, `re.form` and `exclude`, and
#'   leaves out the groups that the data do not name. Its limits are the posterior's, so it takes no
#'   `vcov` or `iterations`.
#' * **ggeffects**: groups are left out unless they are among the `terms` or in the `condition`.
#' * **parameters** and **modelsummary**: a table has the linear coefficients. It takes `vcov` as a
#'   matrix or a function, `standardize = "refit"`, `p_adjust`, `keep` and `drop`.
#' * **performance**: `r2()` gives the share explained in sample and left out. With group
#'   terms it adds Nakagawa's conditional and marginal shares, and `icc()` works; for the limits of
#'   either, use the draws.
#'   `compare_performance()` needs one of these fits to come first. Its AIC and BIC are those of the
#'   evidence under any `estimator`, and it warns where those cannot be compared.
#' * **marginaleffects**: its standard errors come from the function's joint posterior at the rows
#'   that it asks for. Where that has a rank above 300, they are from 300 repeatable draws, and good
#'   to about 4%. `re.form`, `exclude` and `scale` are honoured, although marginaleffects warns that
#'   it does not know them. `hypotheses()` on a fit is about its linear coefficients.
#' * **lmtest**: `coefci()` is `confint()`, unless you give `vcov.` or `df`. `lrtest()` and
#'   `waldtest()` take fits with [prior_flat()], and hold a `noise_sd` that was given. Tests such as
#'   `bptest()` fit the formula again by least squares.
#' * **posterior**: `as_draws()` and its variants give joint draws of the coefficients and of the
#'   hyperparameters that were learnt, such as `sd_Subject` and `noise_sd`. Each of those has the
#'   limits that [hyperparameters()] gives it. With `newdata`, or an argument of `simulate()`, they
#'   are of the function's values `f[1]`, `f[2]` and so on.
#' * **loo**: `loo()` gives \eqn{\sum_i \log p(y_i \mid y_{-i})}{sum of log p(y[i] | y[-i])} in
#'   closed form, for `loo_compare()` and `loo_model_weights()`. It needs no Pareto diagnostics. A
#'   row that its weight repeats counts as that many.
#' * **parsnip**: `linear_reg(engine = "woodbury")` fits [blr()], with numeric, `"conf_int"` and
#'   `"pred_int"` predictions. `poisson_reg()` does so for counts. `logistic_reg()`,
#'   `multinom_reg()` and `ordinal_reg()` classify. Give `prior`, `noise_sd` and `family` to
#'   `set_engine()`; they stand for `penalty`, `mixture` and the links, which are errors.
#'
#' @param x,object A fit.
#' @param conf.int,se_fit Logical: add limits, or standard errors?
#' @param exponentiate Logical: give the exponential of the coefficients and their limits?
#' @param conf.level A number: the intervals' probability.
#' @param effects Character: any of broom.mixed's `"fixed"`, `"ran_pars"` and `"ran_vals"`;
#'   `"coefficients"` or `"hyperparameters"` for a plain table of those; or `NULL` for the default.
#' @param type.predict A string: `"response"`, or `"link"` for the latent function.
#' @param type.residuals A string as for [residuals()][woodbury-extractors], or `NULL`: the
#'   response's, or the deviance's beside the link.
#' @param re.form As in lme4: `NULL` for all the group terms, `NA` for none, or a formula of some.
#' @param data A data frame: the training data, to keep all its columns.
#' @param newdata A data frame of new rows.
#' @param interval A string: `"none"`, `"confidence"` or `"prediction"`.
#' @param scale A string: `"original"` [undoes a transformation][predict.woodbury_gpr] of the
#'   response.
#' @param colour A vector with a value for each row, for a latent variable model's map.
#' @param ndraws An integer: the number of draws.
#' @param seed `NULL`, or an integer seed for these draws alone.
#' @param ... For draws of the function, arguments of [simulate()][predict.woodbury_gpr] such as
#'   `terms`. For `tidy()`, `vcov`. Otherwise what the other packages' generics pass on.
#' @return A tibble (a data frame if tibble is not installed), a ggplot, a `draws_matrix` or a `loo`
#'   object.
#' @references Vehtari, A., Gelman, A. and Gabry, J. (2017). Practical Bayesian model evaluation
#'   using leave-one-out cross-validation and WAIC. *Statistics and Computing*, 27, 1413--1432.
#' @examplesIf requireNamespace("generics", quietly = TRUE)
#' fit <- blr(mpg ~ wt + hp, mtcars)
#' generics::tidy(fit, conf.int = TRUE)
#' generics::glance(fit)
#' generics::augment(fit, interval = "prediction")
#' @name woodbury-ecosystem
NULL
