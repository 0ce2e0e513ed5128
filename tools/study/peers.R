# What a user would fit instead: lme4 or else glmmTMB for groups and lines, and mgcv for the rest.
# A peer has a `name`, a function that fits, and one that gives the function at new rows.

peer_for <- function(job) {
  family <- families[[job$family]]
  mixed <- if (length(job_parts(job)) > 0) job_formula(job, "lme4")
  if (!is.null(mixed) && !is.null(family$lme4)) {
    peer_lme4(mixed, job$data, eval(family$lme4))
  } else if (!is.null(mixed) && !is.null(family$glmmTMB)) {
    peer_glmmtmb(mixed, job$data, eval(family$glmmTMB), family$zeros)
  } else if (!is.null(family$mgcv) && !is.null(job_formula(job, "mgcv"))) {
    peer_mgcv(job, family)
  }
}

peer_lme4 <- function(formula, data, family) {
  is_gaussian <- family$family == "gaussian"
  list(
    name = if (is_gaussian) "lmer" else "glmer",
    fit = function() {
      if (is_gaussian) lme4::lmer(formula, data) else lme4::glmer(formula, data, family)
    },
    predict = function(fit, new) predict(fit, new, allow.new.levels = TRUE)
  )
}

peer_glmmtmb <- function(formula, data, family, zeros) {
  list(
    name = "glmmTMB",
    fit = function() glmmTMB::glmmTMB(formula, data, family, if (is.null(zeros)) ~0 else zeros),
    predict = function(fit, new) predict(fit, new, allow.new.levels = TRUE)
  )
}

# As its manual advises: REML, and bam() for many rows. A curve has 15 knots if the rows allow it.
peer_mgcv <- function(job, family) {
  response <- if (is.null(family$peer_response)) family$response else family$peer_response
  formula <- job_formula(job, "mgcv", response)
  knots <- max(4, min(15, job$distinct %/% (4 * length(job$terms))))
  formula <- eval(do.call(substitute, list(formula, list(KNOTS = knots))))
  cycles <- do.call(c, lapply(job$terms, `[[`, "knots"))
  is_large <- job$rows >= 10000
  list(
    name = if (is_large) "bam" else "gam",
    fit = function() {
      if (is_large) {
        mgcv::bam(formula, eval(family$mgcv), job$data, knots = cycles, discrete = TRUE)
      } else {
        mgcv::gam(formula, eval(family$mgcv), job$data, knots = cycles, method = "REML")
      }
    },
    predict = function(fit, new) {
      origin <- if (is.null(family$peer_origin)) 0 else family$peer_origin(fit)
      c(predict(fit, droplevels(new))) - origin
    }
  )
}
