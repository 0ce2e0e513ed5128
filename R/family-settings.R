# A fit's family, and its likelihood as the core reads that.

is_whole <- function(x, within = 1e-8) abs(x - round(x)) <= within

# A share's noise variance, as a predictive distribution has it, is 1 over its trials.
trials_of <- function(noise) pmax(round(1 / noise), 1)

# A column of cut points for each column of `gaps`.
centred_cuts <- function(gaps) {
  cuts <- lower.tri(diag(nrow(gaps) + 1))[, seq_len(nrow(gaps)), drop = FALSE] %*% gaps
  cuts - rep(colMeans(cuts), each = nrow(cuts))
}

family_of <- function(fit) families[[.subset2(fit, "model")$family %||% "gaussian"]]

design_family <- function(design) design$family %||% "gaussian"

has_noise <- function(fit) family_of(fit)$has_noise

# Whether the function is the response's mean, whatever its sign.
has_identity_link <- function(fit) {
  family_of(fit)$is_real && family_of(fit)$link == "identity" && is.null(fit$design$power)
}

has_exact_sites <- function(name) (name %||% "gaussian") == "gaussian"

# From a family object, its function or its name, as for glm().
as_family <- function(family, name = "family") {
  if (is.character(family)) {
    is_named <- function(entry) is.null(entry$core$link %||% entry$core$inner %||% entry$steady)
    named <- setdiff(names(Filter(is_named, families)), c("censored", "gamma", "against_rest"))
    family <- if (identical(family, "Gamma")) {
      stats::Gamma
    } else {
      families[[check_choice(sub("^family_", "", family), named, name)]]$object
    }
  }
  if (is.function(family)) {
    family <- explain_errors(family(), "`family` could not be evaluated")
  }
  check_rule(inherits(family, "family"), family, name, "a family, its function or its name")
}

entry_name <- function(family) {
  is_same <- function(entry) {
    identical(entry$title, family$family) && identical(entry$link, family$link)
  }
  names(families)[Position(is_same, families)]
}

# The `name` of a `family`, and the `constants` that go with it.
read_family <- function(family) {
  # The default is named, as making its object would take a tenth of a small fit.
  if (identical(family, "gaussian")) {
    return(list(name = family))
  }
  family <- as_family(family)
  name <- entry_name(family)
  if (is.na(name)) {
    abort(
      "`family` must be one of those in `?families`, not `",
      family$family,
      "(\"",
      family$link,
      "\")`.",
      if (grepl("^quasi", family$family)) {
        " For overdispersion, use `family_negbin()`, `family_betabinomial()` or `family_tweedie()`."
      }
    )
  }
  list(name = name, constants = family[["constants"]])
}

core_family <- function(name) families[[name]]$core %||% list(name = name)

# The design with the responses' mean `level`, and the `floor` under a function that its link needs
# to be positive: a hundredth of a small response, or a hundred times the largest.
with_response_sizes <- function(design, rows) {
  family <- families[[design_family(design)]]
  is_needed <- !is.null(family$usual) || !is.null(family$core$link)
  if (!is_needed || !is.null(design$sizes) || is.null(rows)) {
    return(design)
  }
  values <- abs(rows$values[[design$response]])
  values <- if (any(values > 0)) values else 1
  least <- (if (family$is_discrete) min(mean(values), 2) else min(values[values > 0])) / 100
  design$sizes <- list(
    level = mean(values),
    floor = switch(family$link, inverse = 0.01 / max(values), sqrt = sqrt(least), least)
  )
  design
}

# The likelihood as the core reads it, with its parameters as the user gave them.
likelihood_to_learn <- function(design, settings, noise) {
  name <- design_family(design)
  constants <- settings$constants
  own <- c(
    core_family(name),
    list(classes = length(design$classes)),
    constants[!names(constants) %in% "formulas"],
    design$sizes
  )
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

# Those of a family's parameters that the core has. The others are among its `fixed` constants.
parameter_names <- function(name, constants) {
  setdiff(families[[name]]$parameter, names(which(!is.na(constants$fixed %||% NA))))
}

# A Tweedie's power is searched for as its odds within 1 and 2.
power_odds <- function(power) (power - 1) / (2 - power)

as_shown <- function(values, name) if (name == "power") 2 - 1 / (1 + values) else values

#' @rdname woodbury-extractors
#' @export
family.woodbury_fit <- function(object, ...) {
  object <- open_regression(object, "object", takes_several = TRUE)
  family <- if (is.null(object$design$power)) family_of(object)$object() else family_box_cox()
  family$constants <- object$model$settings$constants
  family
}
