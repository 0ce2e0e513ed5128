#' Survival: Cox and Weibull models
#'
#' `family_cox()` and `family_weibull()` fit times to an event, given as a [survival::Surv()], with
#' any terms of [blr()] and [gpr()]. A frailty is a group term, `(1 | g)`.
#'
#' @section Cox:
#' The response is `Surv(time, event)`, or `Surv(start, stop, event)` for late entry and for
#' covariates that change. A term `strata(a, b)` gives each stratum a baseline hazard of its own.
#' Ties and weights follow Efron's rule. Under [prior_flat()] the estimates,
#' errors and [logLik()] are those of `survival::coxph()`.
#'
#' The function is the log hazard ratio to a row with average columns, and has no intercept.
#' [predict()][predict.woodbury_gpr] gives that ratio, and [residuals()] the martingale residuals.
#' [simulate()] draws times from the start of follow-up, with no censoring. For those, and for
#' [log_density()] and [cross_validate()], the baseline's steps are joined by lines, and its last
#' rate goes on after the last event.
#'
#' @section Weibull:
#' The survival function is \eqn{\exp(-(t / e^f)^k)}{exp(-(t / exp(f))^k)}, so a coefficient is the
#' log of a ratio of times, as in `survival::survreg()`, whose `scale` is 1 over the `shape`
#' \eqn{k}. Times are positive, and may be censored on either side or in an interval. For strata,
#' give the shape [a formula][woodbury-parameters]. `predict()` gives the mean time.
#'
#' @section Survival curves:
#' `predict(fit, newdata, type = "survival", times = )` gives each row's probability of lasting
#' beyond each time. With `interval = "credible"` it has limits, which are normal for the log of the
#' cumulative hazard and include the uncertainty about the baseline or the shape. With `combine` it
#' gives the average curve of each zone.
#'
#' @param shape `NULL` to learn it, a positive number to hold it, [estimated()], or a one-sided
#'   formula for its logarithm.
#' @return A `family` object for [blr()] and [gpr()].
#' @references Efron, B. (1977). The efficiency of Cox's likelihood function for censored data.
#'   *Journal of the American Statistical Association*, 72(359), 557--565.
#' @concept Cox proportional hazards
#' @concept frailty
#' @concept Weibull regression
#' @concept survival analysis
#' @examplesIf requireNamespace("survival", quietly = TRUE)
#' lung <- survival::lung
#' fit <- gpr(survival::Surv(time, status) ~ k_matern(age) + strata(sex), lung, family = "cox")
#' new <- data.frame(age = c(50, 70), sex = 1)
#' predict(fit, new, type = "survival", times = c(180, 365), interval = "credible")
#' blr(survival::Surv(time, status) ~ age + sex, lung, prior_flat(), family = family_weibull())
#' @name woodbury-survival
NULL
