# The likelihoods, as R knows them. The `core` has their densities.
#
# - `typed` is how users ask for it, `object()` makes its family object, and `link` names its link.
#   `title` is that object's name for it.
# - `takes` lists the forms that its response may have beside one column of numbers (response.R).
# - `allows(y, weights)` tells which responses meet the `rule`.
# - It `has_noise` if `noise_sd` is its scale. Otherwise it may have a `parameter` or two of its
#   own, whose values are `usual(level)` for responses of that size. With noise, whether that is a
#   number or a function, a response `is_real`, and so may have either sign.
# - A weight divides a response's variance, unless it `repeats_rows`.
# - `mean(latent, own)` is the response's mean and `draw(mean, noise, own)` draws some, given their
#   noise variances and the settings of the likelihood, which has each one's parameter `values`.
#   `quantile(predictive, probability)` gives the limits of a prediction interval.
# - Classes have `probabilities(latent, parameters)`, from a list with each latent function's
#   values.

new_family_entry <- function(title, typed, object, link, ...) {
  entry <- list(title = title, typed = typed, object = object, link = link, has_noise = FALSE)
  entry[c("is_discrete", "is_real", "repeats_rows")] <- FALSE
  entry$mean <- function(latent, own) inverse_links[[link]](latent)
  entry$quantile <- function(predictive, probability) smooth_quantile(predictive, probability, link)
  utils::modifyList(entry, list(...))
}

normal_entry <- function(...) {
  new_family_entry(
    "gaussian",
    "gaussian()",
    function() stats::gaussian(),
    "identity",
    has_noise = TRUE,
    is_real = TRUE,
    draw = function(mean, noise, own) mean + sqrt(noise) * normal_matrix(nrow(mean), ncol(mean)),
    quantile = function(predictive, probability) {
      latent_quantile(predictive, probability, predictive$noise)
    },
    ...
  )
}

trials_entry <- function(title, typed, object, ...) {
  new_family_entry(
    title,
    typed,
    object,
    "logit",
    takes = c("two_levels", "two_columns"),
    is_discrete = TRUE,
    rule = "0 and 1, or shares of as many whole trials as the `weights`",
    allows = function(y, weights) {
      y == 0 | y == 1 | y > 0 & y < 1 & is_whole(weights) & is_whole(y * weights, 1e-3)
    },
    quantile = function(predictive, probability) share_quantile(predictive, probability),
    ...
  )
}

count_entry <- function(title, typed, object, ...) {
  new_family_entry(
    title,
    typed,
    object,
    "log",
    takes = "exposure",
    is_discrete = TRUE,
    repeats_rows = TRUE,
    rule = "counts, which are whole and not negative",
    allows = function(y, weights) y >= 0 & is_whole(y),
    quantile = function(predictive, probability) count_quantile(predictive, probability),
    ...
  )
}

class_entry <- function(title, typed, object, ...) {
  new_family_entry(title, typed, object, "logit", is_discrete = TRUE, repeats_rows = TRUE, ...)
}

draw_shares <- function(probabilities, noise) {
  stats::rbinom(length(probabilities), trials_of(noise), probabilities) / trials_of(noise)
}

draw_beta <- function(mean, precisions) {
  stats::rbeta(length(mean), precisions * mean, precisions * (1 - mean))
}

ordinal_probabilities <- function(link) {
  force(link)
  function(latent, parameters) {
    cuts <- centred_cuts(parameters)
    below <- lapply(seq_len(nrow(cuts)), function(k) {
      inverse_links[[link]](cuts[k, ][col(latent[[1]])] - latent[[1]])
    })
    Map(`-`, c(below, 1), c(0, below))
  }
}

in_proportion <- function(logs) {
  each <- lapply(logs, function(own, top) exp(own - top), Reduce(pmax, logs))
  lapply(each, `/`, Reduce(`+`, each))
}

# Of a Tweedie's settings. Its power is kept as (power - 1) / (2 - power).
tweedie_values <- function(own) replace(as.list(own$fixed), is.na(own$fixed), own$values)

families <- list(
  gaussian = normal_entry(),
  censored = normal_entry(takes = "censored"),
  box_cox = utils::modifyList(
    normal_entry(solved_as = "gaussian"),
    list(title = "Box-Cox", typed = "family_box_cox()", object = function() family_box_cox())
  ),
  student = new_family_entry(
    "Student's t",
    "family_student()",
    function() family_student(),
    "identity",
    has_noise = TRUE,
    is_real = TRUE,
    draw = function(mean, noise, own) mean + sqrt(noise) * stats::rt(length(mean), own$freedom)
  ),
  binomial = trials_entry(
    "binomial",
    "binomial()",
    function() stats::binomial(),
    draw = function(mean, noise, own) draw_shares(mean, noise)
  ),
  betabinomial = trials_entry(
    "beta-binomial",
    "family_betabinomial()",
    function() family_betabinomial(),
    parameter = "precision",
    usual = function(level) 10,
    draw = function(mean, noise, own) draw_shares(draw_beta(mean, own$values[[1]]), noise)
  ),
  poisson = count_entry(
    "poisson",
    "poisson()",
    function() stats::poisson(),
    draw = function(mean, noise, own) stats::rpois(length(mean), mean),
    above = function(probability, mean, own) stats::qpois(probability, mean, FALSE),
    any = function(mean, own) -expm1(-mean)
  ),
  negbin = count_entry(
    "negative binomial",
    "family_negbin()",
    function() family_negbin(),
    parameter = "size",
    usual = function(level) 3,
    draw = function(mean, noise, own) stats::rnbinom(length(mean), own$values[[1]], mu = mean),
    above = function(probability, mean, own) {
      stats::qnbinom(probability, own$values[[1]], mu = mean, lower.tail = FALSE)
    },
    any = function(mean, own) stats::pnbinom(0, own$values[[1]], mu = mean, lower.tail = FALSE)
  ),
  gamma = new_family_entry(
    "Gamma",
    "Gamma(\"log\")",
    function() stats::Gamma("log"),
    "log",
    parameter = "shape",
    usual = function(level) 3,
    rule = "positive numbers",
    allows = function(y, weights) y > 0,
    draw = function(mean, noise, own) {
      stats::rgamma(length(mean), own$values[[1]] / noise, own$values[[1]] / noise) * mean
    }
  ),
  tweedie = new_family_entry(
    "Tweedie",
    "family_tweedie()",
    function() family_tweedie(),
    "log",
    takes = "exposure",
    parameter = c("dispersion", "power"),
    usual = function(level) c(sqrt(level), 1),
    has_mass_at_zero = TRUE,
    rule = "numbers that are not negative",
    allows = function(y, weights) y >= 0,
    draw = function(mean, noise, own) {
      values <- tweedie_values(own)
      rise <- 1 / (1 + values[[2]])
      jumps <- mean^rise / (rise * values[[1]] * noise)
      shapes <- stats::rpois(length(mean), jumps) / values[[2]]
      stats::rgamma(length(mean), shapes) * ifelse(shapes > 0, values[[2]] * mean / jumps, 0)
    }
  ),
  beta = new_family_entry(
    "beta",
    "family_beta()",
    function() family_beta(),
    "logit",
    parameter = "precision",
    usual = function(level) 10,
    repeats_rows = TRUE,
    rule = "shares strictly between 0 and 1",
    allows = function(y, weights) y > 0 & y < 1,
    draw = function(mean, noise, own) draw_beta(mean, own$values[[1]])
  ),
  weibull = new_family_entry(
    "Weibull",
    "family_weibull()",
    function() family_weibull(),
    "log",
    takes = c("censored", "times"),
    parameter = "shape",
    usual = function(level) 1,
    repeats_rows = TRUE,
    rule = "positive times",
    allows = function(y, weights) y > 0,
    mean = function(latent, own) exp(latent + lgamma(1 + 1 / own$values[[1]])),
    draw = function(mean, noise, own) {
      stats::rweibull(length(mean), own$values[[1]]) * mean / gamma(1 + 1 / own$values[[1]])
    }
  ),
  # Its mean is the hazard ratio, and cox.R has the rest.
  cox = new_family_entry(
    "Cox",
    "family_cox()",
    function() family_cox(),
    "log",
    core = list(name = "poisson"),
    takes = c("censored", "times", "entry"),
    repeats_rows = TRUE
  ),
  ordinal = class_entry(
    "ordinal",
    "family_ordinal()",
    function() family_ordinal(),
    takes = "ordered_levels",
    parameter = "gap",
    probabilities = ordinal_probabilities("logit")
  ),
  categorical = class_entry(
    "categorical",
    "family_categorical()",
    function() family_categorical(),
    takes = "levels",
    probabilities = function(latent, parameters) in_proportion(latent)
  )
)

inverse_links <- list(
  identity = identity,
  log = exp,
  logit = function(x) stats::plogis(x),
  probit = function(x) stats::pnorm(x),
  cauchit = function(x) stats::pcauchy(x),
  cloglog = function(x) -expm1(-exp(x)),
  sqrt = function(x) x^2,
  inverse = function(x) 1 / x
)

# The family of that `name` with another `link`. `make(link)` gives its object.
linked_entry <- function(name, link, make, typed = name, ...) {
  force(make)
  entry <- families[[name]]
  entry$typed <- paste0(typed, "(\"", link, "\")")
  entry$object <- function() make(link)
  entry[c("link", "core")] <- list(link, list(name = name, link = link))
  entry$takes <- setdiff(entry$takes, "exposure")
  entry$mean <- function(latent, own) {
    if (name == "binomial") {
      return(pmin(inverse_links[[link]](latent), 1))
    }
    inverse_links[[link]](if (link == "log") latent else pmax(latent, own$floor))
  }
  utils::modifyList(entry, list(...))
}

families <- c(
  families,
  lapply(
    c(
      probit = "probit",
      binomial_cloglog = "cloglog",
      binomial_cauchit = "cauchit",
      binomial_log = "log"
    ),
    linked_entry,
    name = "binomial",
    make = function(link) do.call(stats::binomial, list(link))
  ),
  lapply(
    c(poisson_identity = "identity", poisson_sqrt = "sqrt"),
    linked_entry,
    name = "poisson",
    make = function(link) do.call(stats::poisson, list(link))
  ),
  lapply(
    c(gamma_identity = "identity", gamma_inverse = "inverse"),
    linked_entry,
    name = "gamma",
    typed = "Gamma",
    make = function(link) do.call(stats::Gamma, list(link))
  ),
  lapply(
    c(gaussian_log = "log", gaussian_inverse = "inverse"),
    linked_entry,
    name = "gaussian",
    make = function(link) do.call(stats::gaussian, list(link)),
    quantile = function(predictive, probability) {
      smooth_quantile(predictive, probability, "identity")
    }
  ),
  lapply(c(ordinal_probit = "probit", ordinal_cloglog = "cloglog"), function(link) {
    make <- function(link) family_ordinal(link)
    linked_entry(
      "ordinal",
      link,
      make,
      "family_ordinal",
      probabilities = ordinal_probabilities(link)
    )
  })
)
families$gaussian_inverse[c("rule", "allows")] <- families$gamma[c("rule", "allows")]

# The family of that `name` with extra zeros, whose odds are its first parameter. Behind a hurdle, a
# count is drawn from the tail `above` zero, which has the probability `any`.
zeros_entry <- function(name, kind) {
  rest <- families[[name]]
  is_truncated <- kind == "hurdle" && rest$is_discrete
  without_odds <- function(own) replace(own, "values", list(own$values[-1]))
  entry <- rest
  entry$title <- paste(if (kind == "hurdle") "hurdle" else "zero-inflated", rest$title)
  entry$typed <- paste0("family_", kind, "(", rest$typed, ")")
  entry$object <- function() with_extra_zeros(rest$object(), ~1, kind)
  entry$core <- list(name = kind, inner = name)
  entry$takes <- setdiff(rest$takes, "two_levels")
  entry$parameter <- c("zeros", rest$parameter)
  entry$usual <- function(level) c(1, if (!is.null(rest$usual)) rest$usual(level))
  entry$has_mass_at_zero <- !rest$is_discrete
  entry$rule <- paste0(rest$rule, if (!rest$is_discrete) ", or zeros")
  entry$allows <- function(y, weights) y == 0 | rest$allows(y, weights)
  entry$draw <- function(mean, noise, own) {
    is_kept <- stats::runif(length(mean)) < 1 / (1 + own$values[[1]])
    own <- without_odds(own)
    if (!is_truncated) {
      return(is_kept * rest$draw(mean, noise, own))
    }
    mean <- pmax(mean, 1e-8)
    is_kept * pmax(rest$above(stats::runif(length(mean)) * rest$any(mean, own), mean, own), 1)
  }
  entry
}

families <- local({
  rests <- list(
    zero_inflated = c("poisson", "negbin", "binomial", "betabinomial"),
    hurdle = c("poisson", "negbin", "gamma", "beta")
  )
  kinds <- rep(names(rests), lengths(rests))
  added <- Map(zeros_entry, unlist(rests), kinds)
  c(families, stats::setNames(added, paste(kinds, unlist(rests), sep = "_")))
})

# The `steady` family with its noise SD as a function, which is a parameter as in any other family.
changing_noise_entry <- function(steady) {
  entry <- families[[steady]]
  draw <- entry$draw
  entry[c("steady", "has_noise", "parameter", "usual")] <- list(steady, FALSE, "noise_sd", identity)
  entry$core <- list(name = if (steady == "gaussian") "uncensored" else steady)
  entry$draw <- function(mean, noise, own) draw(mean, noise * own$values[[1]]^2, own)
  entry$quantile <- function(predictive, probability) {
    smooth_quantile(predictive, probability, "identity")
  }
  entry
}

families <- c(
  families,
  lapply(
    c(changing_gaussian = "gaussian", changing_censored = "censored", changing_student = "student"),
    changing_noise_entry
  )
)

# With a function for each class against all the others.
families$against_rest <- utils::modifyList(
  families$categorical,
  list(
    probabilities = function(latent, parameters) {
      in_proportion(lapply(latent, stats::plogis, log.p = TRUE))
    }
  )
)
