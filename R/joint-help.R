#' Extra zeros, and formulas for a family's parameters
#'
#' A family's own parameter may change from row to row. Give `zeros`, `size`, `precision`,
#' `dispersion` or `shape` a one-sided formula, which is read as the right side of the fitter's own
#' is: linear in [blr()], and with kernel and group terms in [gpr()]. It is for the logit of
#' `zeros`, and for the logarithm of the others. All the functions are fitted together, so each
#' one's uncertainty reaches the others' errors and every prediction.
#'
#' @section Extra zeros:
#' Under `family_zero_inflated()` a row is a structural zero with the probability `zeros`, and
#' otherwise comes from `family`, which can give zeros too. Under `family_hurdle()` that is the
#' probability of any zero, and the other rows come from `family` without its zeros. pscl's
#' `hurdle()` models the probability of passing, so its coefficients have the other sign.
#'
#' @section Changing noise:
#' The logarithm of the noise SD is such a function too, named `"noise_sd"`, if its formula has
#' kernel or group terms, as `noise_sd = ~ x + (1 | lab)` has, or if the response is censored or
#' under [family_student()]. In both fitters a bare input there stands for [k_matern()] of it.
#' `sigma()` is the geometric mean over the fitted rows. Normal noise on bare inputs alone is learnt
#' as hyperparameters are, which is several times as fast; it has no `parameter` to ask about, and
#' its `logLik()` is not comparable with these fits'.
#'
#' @section Results:
#' [predict()][predict.woodbury_gpr], `fitted()`, `simulate()` and [log_density()] are for the
#' response as a whole, with its zeros. `type = "link"`, `"terms"` and `coef()` are for the main
#' function. With `parameter = "zeros"` and so on, these answer for that function instead:
#' `predict()`, `plot()`, `coef()`, `vcov()`, `confint()`, `ranef()`, `fixef()`, `VarCorr()`, and
#' emmeans and marginaleffects. `parameter = "mean"` predicts the mean of `family` without the extra
#' zeros. [summary()], [anova()][woodbury-tests], [hyperparameters()] and `tidy()` list every
#' function's terms, each after its parameter's name.
#'
#' @section Method:
#' Under [prior_flat()] with no kernel or group term, the estimates are those of maximum likelihood,
#' with errors from the observed information. Otherwise the posterior is the variational normal one,
#' and `logLik()` is its bound. A parameter's coefficients are often known loosely and have a skewed
#' posterior, so such combinations are integrated over along their own lines, unless
#' `integrate = FALSE`. Flat coefficients then have a weak normal prior on what they add to a
#' function, with an SD of 5 for the main one and 2.5 for a parameter's. That keeps a fit finite
#' where, say, no zero is extra.
#'
#' These fits need their rows in memory, so they do not take [data_chunks()].
#'
#' @param family A `family` object, its function or its name. Zero inflation takes `poisson()`,
#'   [family_negbin()], `binomial()` or [family_betabinomial()]. A hurdle takes the first two,
#'   `Gamma("log")` or [family_beta()].
#' @param zeros A one-sided formula.
#' @return A `family` object for [blr()] and [gpr()].
#' @references Lambert, D. (1992). Zero-inflated Poisson regression, with an application to defects
#'   in manufacturing. *Technometrics*, 34(1), 1--14.
#' @concept zero-inflated model
#' @concept hurdle model
#' @concept dispersion model
#' @concept distributional regression
#' @examplesIf requireNamespace("MASS", quietly = TRUE)
#' fit <- blr(Days ~ Eth + Age, MASS::quine, family = family_hurdle(family_negbin(), zeros = ~Eth))
#' confint(fit, parameter = "zeros")
#' predict(fit, data.frame(Eth = c("A", "N")), parameter = "zeros", interval = "credible")
#'
#' spread <- blr(Days ~ Eth + Age, MASS::quine, family = family_negbin(size = ~Sex))
#' coef(spread, parameter = "size")
#'
#' crash <- gpr(accel ~ times, MASS::mcycle, noise_sd = ~ k_matern(times))
#' predict(crash, data.frame(times = c(10, 30)), parameter = "noise_sd", interval = "credible")
#' @name woodbury-parameters
NULL
