# The likelihoods, as R knows them. The core has their densities, under the same names.
#
# - `typed` is how users ask for it, `object()` makes its family object, and `link` names its link.
# - `takes` lists the forms that its response may have beside one column of numbers (response.R).
# - `allows(y, weights)` tells which responses meet the `rule`.
# - It `has_noise` if `noise_sd` is its scale. Otherwise it may have a `parameter` of its own.
# - A weight divides a response's variance, unless it `repeats_rows`.
# - `draw(latent, noise, own)` draws responses, given their noise variances and the settings of the
#   likelihood. `quantile(predictive, probability)` gives the limits of a prediction interval.
# - Classes have `chances(latent, parameters)`, from a list with each latent function's values.

new_family_entry <- function(typed, object, link, ...) {
  entry <- list(typed = typed, object = object, link = link, has_noise = FALSE, is_discrete = FALSE)
  utils::modifyList(c(entry, repeats_rows = FALSE), list(...))
}

normal_entry <- function(...) {
  new_family_entry(
    "gaussian()",
    function() stats::gaussian(),
    "identity",
    has_noise = TRUE,
    draw = function(latent, noise, own) {
      latent + sqrt(noise) * normal_matrix(nrow(latent), ncol(latent))
    },
    quantile = function(predictive, probability) {
      latent_quantile(predictive, probability, predictive$noise)
    },
    ...
  )
}

binomial_entry <- function(link) {
  new_family_entry(
    if (link == "logit") "binomial()" else paste0("binomial(\"", link, "\")"),
    function() stats::binomial(link),
    link,
    takes = c("two_levels", "two_columns"),
    is_discrete = TRUE,
    rule = "0 and 1, or shares of as many whole trials as the `weights`",
    allows = function(y, weights) {
      y == 0 | y == 1 | y > 0 & y < 1 & is_whole(weights) & is_whole(y * weights, 1e-3)
    },
    draw = function(latent, noise, own) {
      trials <- trials_of(noise)
      stats::rbinom(length(latent), trials, inverse_links[[link]](latent)) / trials
    },
    quantile = function(predictive, probability) share_quantile(predictive, probability)
  )
}

count_entry <- function(typed, object, ...) {
  new_family_entry(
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

class_entry <- function(typed, object, ...) {
  new_family_entry(
    typed,
    object,
    "logit",
    is_discrete = TRUE,
    repeats_rows = TRUE,
    ...
  )
}

families <- list(
  gaussian = normal_entry(),
  censored = normal_entry(takes = "censored"),
  student = new_family_entry(
    "family_student()",
    function() family_student(),
    "identity",
    has_noise = TRUE,
    draw = function(latent, noise, own) {
      latent + sqrt(noise) * stats::rt(length(latent), own$freedom)
    },
    quantile = function(predictive, probability) smooth_quantile(predictive, probability)
  ),
  binomial = binomial_entry("logit"),
  probit = binomial_entry("probit"),
  poisson = count_entry(
    "poisson()",
    function() stats::poisson(),
    draw = function(latent, noise, own) stats::rpois(length(latent), exp(latent))
  ),
  negbin = count_entry(
    "family_negbin()",
    function() family_negbin(),
    parameter = "size",
    draw = function(latent, noise, own) {
      stats::rnbinom(length(latent), own$parameters[col(latent)], mu = exp(latent))
    }
  ),
  gamma = new_family_entry(
    "Gamma(\"log\")",
    function() stats::Gamma("log"),
    "log",
    parameter = "shape",
    rule = "positive numbers",
    allows = function(y, weights) y > 0,
    draw = function(latent, noise, own) {
      shapes <- own$parameters[col(latent)] / noise
      stats::rgamma(length(latent), shapes, shapes) * exp(latent)
    },
    quantile = function(predictive, probability) smooth_quantile(predictive, probability)
  ),
  beta = new_family_entry(
    "family_beta()",
    function() family_beta(),
    "logit",
    parameter = "precision",
    repeats_rows = TRUE,
    rule = "shares strictly between 0 and 1",
    allows = function(y, weights) y > 0 & y < 1,
    draw = function(latent, noise, own) {
      shape <- function(logits) own$parameters[col(latent)] * stats::plogis(logits)
      stats::rbeta(length(latent), shape(latent), shape(-latent))
    },
    quantile = function(predictive, probability) smooth_quantile(predictive, probability)
  ),
  ordinal = class_entry(
    "family_ordinal()",
    function() family_ordinal(),
    takes = "ordered_levels",
    parameter = "gap",
    chances = function(latent, parameters) {
      cuts <- centred_cuts(parameters)
      below <- lapply(seq_len(nrow(cuts)), function(k) {
        stats::plogis(cuts[k, ][col(latent[[1]])] - latent[[1]])
      })
      Map(`-`, c(below, 1), c(0, below))
    }
  ),
  categorical = class_entry(
    "family_categorical()",
    function() family_categorical(),
    takes = "levels",
    chances = function(latent, parameters) {
      logs <- lapply(latent, stats::plogis, log.p = TRUE)
      each <- lapply(logs, function(own, top) exp(own - top), Reduce(pmax, logs))
      lapply(each, `/`, Reduce(`+`, each))
    }
  )
)

inverse_links <- list(
  identity = identity,
  log = exp,
  logit = function(x) stats::plogis(x),
  probit = function(x) stats::pnorm(x)
)

is_whole <- function(x, within = 1e-8) abs(x - round(x)) <= within

# A share's noise variance, as a predictive distribution has it, is 1 over its trials.
trials_of <- function(noise) pmax(round(1 / noise), 1)

# A column of cut points for each column of `gaps`.
centred_cuts <- function(gaps) {
  cuts <- lower.tri(diag(nrow(gaps) + 1))[, seq_len(nrow(gaps)), drop = FALSE] %*% gaps
  cuts - rep(colMeans(cuts), each = nrow(cuts))
}

family_of <- function(fit) families[[fit$model$family %||% "gaussian"]]

design_family <- function(design) design$family %||% "gaussian"

has_noise <- function(fit) family_of(fit)$has_noise

has_identity_link <- function(fit) family_of(fit)$link == "identity"

has_exact_sites <- function(name) (name %||% "gaussian") == "gaussian"

# The `name` of a `family`, which is a family object, its function or its name, as for glm(); and
# the `constants` that the core reads with it.
read_family <- function(family) {
  if (is.character(family)) {
    named <- setdiff(names(families), c("censored", "probit", "gamma"))
    family <- if (identical(family, "Gamma")) {
      stats::Gamma
    } else {
      families[[check_choice(sub("^family_", "", family), named, "family")]]$object
    }
  }
  if (is.function(family)) {
    family <- explain_errors(family(), "`family` could not be evaluated")
  }
  check_rule(inherits(family, "family"), family, "family", "a family, its function or its name")
  is_same <- function(entry) {
    identical(entry$object()[c("family", "link")], family[c("family", "link")])
  }
  name <- names(families)[Position(is_same, families)]
  if (is.na(name)) {
    abort(
      "`family` must be one of ",
      toString(paste0("`", unique(vapply(families, `[[`, "", "typed")), "`")),
      ", not `",
      family$family,
      "(\"",
      family$link,
      "\")`."
    )
  }
  list(name = name, constants = family[["constants"]])
}

# The likelihood as the core reads it, with its parameters as the user gave them.
likelihood_to_learn <- function(design, settings, noise) {
  name <- design_family(design)
  own <- c(list(name = name, classes = length(design$classes)), settings$constants)
  if (is.null(families[[name]]$parameter)) {
    own$given <- noise$given
  }
  own
}

# The same with them held.
held_likelihood <- function(fit) {
  own <- likelihood_to_learn(fit$design, fit$model$settings, NULL)
  own$given <- list(held = as.double(fit$noise$sd))
  own$parameters <- fit$noise$parameters
  own
}

#' @rdname woodbury-extractors
#' @export
family.woodbury_fit <- function(object, ...) {
  object <- open_regression(object, "object", takes_several = TRUE)
  family <- family_of(object)$object()
  family$constants <- object$model$settings$constants
  family
}
