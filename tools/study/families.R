# How responses are drawn from the function `f`, and how each package is told of it.
#
# `parameter` names what is learnt, with the range that its true value is drawn from. `zero_level`
# is the intercept at which a share of the rows are not zero. The sampler needs `log_density`, a
# `guess` at the function from each response, and `typical`, the parameter's prior median given the
# guesses' SD. `observed` puts a response on the scale of its prediction, and is NA for classes. A
# job is drawn again unless its response `is_usable`.
#
# The `set` of families that is "further" has no sampler. One of those may have extra `zeros`, whose
# logit follows a column `w`, or name the function that is `shown`. With `chances`, those are judged
# in place of the function, as `predict()` gives them when it is `asked` so. With a formula for
# `noise_sd`, the noise follows a column `w` and groups `batch`.

# `strengths` are the SDs of a weak, a moderate, a strong and an overwhelming term. The prior takes
# the response's size as at least `least_size`, and thins a term's SD beyond `tail` times that.
new_link <- function(strengths, intercepts = c(-0.5, 0.5), least_size = 0, tail = Inf) {
  list(strengths = strengths, intercepts = intercepts, least_size = least_size, tail = tail)
}
plain_link <- new_link(c(0.15, 0.6, 2, 10))
logit_link <- new_link(c(0.2, 0.7, 2, 5), least_size = 1, tail = 50)
log_link <- new_link(c(0.1, 0.4, 1, 2), tail = 1)
count_link <- new_link(log_link$strengths, c(0, 3), least_size = 1, tail = 1)
# Stronger terms give shares that round to 1.
share_link <- new_link(log_link$strengths / 2, tail = 50)

# The gap between the cut points of three classes is the parameter, and their mean is 0.
class_chance <- function(class, f, gap) {
  cuts <- c(-Inf, -gap / 2, gap / 2, Inf)
  plogis(cuts[class + 1] - f) - plogis(cuts[class] - f)
}

trials <- 10
detection_limit <- -0.5

families <- list(
  gaussian = list(
    weight = 4,
    ours = quote(gaussian()),
    mgcv = quote(gaussian()),
    lme4 = quote(gaussian()),
    link = plain_link,
    parameter = list(noise_sd = c(1, 1)),
    respond = function(f, sd) rnorm(length(f), f, sd),
    log_density = function(y, f, sd) dnorm(y, f, sd, log = TRUE),
    typical = function(size) size / 4
  ),
  binary = list(
    weight = 2,
    ours = quote(binomial()),
    mgcv = quote(binomial()),
    lme4 = quote(binomial()),
    link = logit_link,
    zero_level = qlogis,
    observed = NA,
    respond = function(f, ...) rbinom(length(f), 1, plogis(f)),
    guess = function(y) 2 * y - 1,
    log_density = function(y, f, ...) plogis((2 * y - 1) * f, log.p = TRUE)
  ),
  binomial = list(
    response = bquote(cbind(y, .(trials) - y)),
    ours = quote(binomial()),
    mgcv = quote(binomial()),
    lme4 = quote(binomial()),
    link = logit_link,
    zero_level = function(share) qlogis(share / trials),
    is_discrete = TRUE,
    observed = function(y) y / trials,
    respond = function(f, ...) rbinom(length(f), trials, plogis(f)),
    guess = function(y) qlogis((y + 0.5) / (trials + 1)),
    log_density = function(y, f, ...) y * f + trials * plogis(-f, log.p = TRUE)
  ),
  poisson = list(
    weight = 2,
    ours = quote(poisson()),
    mgcv = quote(poisson()),
    lme4 = quote(poisson()),
    link = count_link,
    zero_level = log,
    is_discrete = TRUE,
    respond = function(f, ...) rpois(length(f), exp(f)),
    guess = function(y) log(y + 0.5),
    log_density = function(y, f, ...) y * f - exp(f)
  ),
  negbin = list(
    ours = quote(family_negbin()),
    mgcv = quote(mgcv::nb()),
    glmmTMB = quote(glmmTMB::nbinom2()),
    link = count_link,
    zero_level = log,
    parameter = list(size = c(0.7, 10)),
    is_discrete = TRUE,
    respond = function(f, size) rnbinom(length(f), size, mu = exp(f)),
    guess = function(y) log(y + 0.5),
    log_density = function(y, f, size) dnbinom(y, size, mu = exp(f), log = TRUE),
    typical = function(size) 16 / size^2
  ),
  gamma = list(
    ours = quote(Gamma("log")),
    mgcv = quote(Gamma("log")),
    glmmTMB = quote(Gamma("log")),
    link = log_link,
    parameter = list(shape = c(1.5, 20)),
    respond = function(f, shape) rgamma(length(f), shape, shape / exp(f)),
    guess = log,
    log_density = function(y, f, shape) dgamma(y, shape, shape / exp(f), log = TRUE),
    typical = function(size) 16 / size^2
  ),
  beta = list(
    ours = quote(family_beta()),
    mgcv = quote(mgcv::betar()),
    glmmTMB = quote(glmmTMB::beta_family()),
    link = share_link,
    parameter = list(precision = c(20, 100)),
    guess = qlogis,
    respond = function(f, precision) {
      pmin(rbeta(length(f), precision * plogis(f), precision * plogis(-f)), 1 - 1e-15)
    },
    log_density = function(y, f, precision) {
      dbeta(y, precision * plogis(f), precision * plogis(-f), log = TRUE)
    },
    typical = function(size) 64 / size^2
  ),
  student = list(
    ours = quote(family_student()),
    mgcv = quote(mgcv::scat()),
    link = plain_link,
    parameter = list(noise_sd = c(1, 1)),
    respond = function(f, scale) f + scale * rt(length(f), 4),
    log_density = function(y, f, scale) dt((y - f) / scale, 4, log = TRUE) - log(scale),
    typical = function(size) size / 4
  ),
  ordinal = list(
    response = quote(ordered(y, 1:3)),
    ours = quote(family_ordinal()),
    mgcv = quote(mgcv::ocat(R = 3)),
    peer_response = quote(y),
    peer_origin = function(fit) mean(fit$family$getTheta(TRUE)),
    link = logit_link,
    parameter = list(gap = c(1.5, 4)),
    guess = function(y) 1.7 * (y - 2),
    observed = NA,
    is_usable = function(y) all(1:3 %in% y),
    chances = function(f, gap) sapply(1:3, class_chance, f, gap),
    respond = function(f, gap) 1 + findInterval(f + rlogis(length(f)), c(-gap, gap) / 2),
    log_density = function(y, f, gap) log(class_chance(y, f, gap)),
    typical = function(size) 2 * log(2)
  ),
  # None of the peers fits a censored response.
  censored = list(
    response = bquote(
      survival::Surv(pmax(y, .(detection_limit)), y > .(detection_limit), type = "left")
    ),
    ours = quote(gaussian()),
    link = plain_link,
    parameter = list(noise_sd = c(1, 1)),
    respond = function(f, sd) rnorm(length(f), f, sd),
    is_usable = function(y) sum(y > detection_limit) > 2,
    guess = function(y) pmax(y, detection_limit),
    log_density = function(y, f, sd) {
      below <- pnorm(detection_limit, f, sd, log.p = TRUE)
      ifelse(y > detection_limit, dnorm(y, f, sd, log = TRUE), below)
    },
    typical = function(size) size / 4
  )
)

follow_up <- 2
survival_times <- c(0.2, 1)
timed_response <- bquote(survival::Surv(pmin(y, .(follow_up)), y < .(follow_up)))
has_events <- function(y) sum(y < follow_up) > 2

further_families <- list(
  `zero-inflated` = list(
    weight = 2,
    ours = quote(family_zero_inflated(family_negbin(), ~w)),
    glmmTMB = quote(glmmTMB::nbinom2()),
    link = count_link,
    zeros = ~w,
    parameter = families$negbin$parameter,
    is_discrete = TRUE,
    respond = families$negbin$respond
  ),
  hurdle = list(
    ours = quote(family_hurdle(poisson(), ~w)),
    glmmTMB = quote(glmmTMB::truncated_poisson()),
    link = count_link,
    zeros = ~w,
    is_discrete = TRUE,
    respond = function(f, ...) pmax(qpois(-runif(length(f)) * expm1(-exp(f)), exp(f), FALSE), 1)
  ),
  tweedie = list(
    ours = quote(family_tweedie()),
    mgcv = quote(mgcv::tw()),
    glmmTMB = quote(glmmTMB::tweedie()),
    link = count_link,
    parameter = list(dispersion = c(0.5, 3), power = c(1.2, 1.7)),
    respond = function(f, own) mgcv::rTweedie(exp(f), own[["power"]], own[["dispersion"]])
  ),
  # Its power is learnt, which moves the scale of every term.
  `Box-Cox` = list(
    ours = quote(family_box_cox()),
    link = log_link,
    parameter = list(noise_sd = c(0.1, 0.6)),
    has_own_scale = TRUE,
    chances = function(f, sd) exp(f + sd^2 / 2),
    respond = function(f, sd) exp(rnorm(length(f), f, sd))
  ),
  `beta-binomial` = list(
    response = families$binomial$response,
    ours = quote(family_betabinomial()),
    glmmTMB = quote(glmmTMB::betabinomial()),
    link = logit_link,
    parameter = list(precision = c(3, 30)),
    is_discrete = TRUE,
    observed = families$binomial$observed,
    respond = function(f, precision) rbinom(length(f), trials, families$beta$respond(f, precision))
  ),
  cloglog = list(
    ours = quote(binomial("cloglog")),
    mgcv = quote(binomial("cloglog")),
    lme4 = quote(binomial("cloglog")),
    link = new_link(logit_link$strengths / 1.4),
    observed = NA,
    respond = function(f, ...) rbinom(length(f), 1, -expm1(-exp(f)))
  ),
  # The classes' functions are -f, 0 and f, which no model draws.
  categorical = list(
    response = quote(factor(y, 1:3)),
    ours = quote(family_categorical()),
    link = new_link(logit_link$strengths / 2),
    shown = "3",
    observed = NA,
    is_usable = function(y) all(1:3 %in% y),
    chances = function(f, ...) proportions(exp(outer(f, -1:1)), 1),
    respond = function(f, ...) max.col(outer(f, -1:1) - log(rexp(3 * length(f))), "first")
  ),
  weibull = list(
    response = timed_response,
    ours = quote(family_weibull()),
    link = log_link,
    parameter = list(shape = c(0.8, 3)),
    is_usable = has_events,
    respond = function(f, shape) rweibull(length(f), shape, exp(f))
  ),
  cox = list(
    response = timed_response,
    ours = quote(family_cox()),
    link = log_link,
    observed = NA,
    is_usable = has_events,
    asked = list(type = "survival", times = survival_times),
    chances = function(f, ...) exp(-outer(exp(f), survival_times)),
    respond = function(f, ...) rexp(length(f), exp(f))
  )
)

changing_noise <- function(family) {
  kept <- intersect(names(family), c("response", "ours", "link", "respond", "is_usable"))
  c(family[kept], noise_sd = ~ w + (1 | batch))
}
further_families <- c(
  further_families,
  list(
    `changing noise` = changing_noise(families$gaussian),
    `changing scale` = changing_noise(families$student),
    `changing, censored` = changing_noise(families$censored)
  )
)

families <- c(families, lapply(further_families, c, set = "further"))
families <- lapply(families, function(family) {
  usual <- list(
    set = "first",
    weight = 1,
    response = quote(y),
    guess = identity,
    observed = identity,
    is_discrete = FALSE,
    is_usable = function(y) TRUE
  )
  utils::modifyList(usual, family)
})
