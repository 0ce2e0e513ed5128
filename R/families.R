# The likelihoods, as R knows them. The core has their densities, under the same names.
#
# `object()` makes the family object of stats. `allows(y)` tells which responses meet the `rule`,
# and `degenerate(y)` whether they leave nothing to fit; both are optional.
# `variance(mean)` is a response's variance at a weight and noise SD of 1, and
# `draw(mean, noise)` draws it given its mean and noise variance.
# `quantile(predictive, probability)` gives the limits of a prediction interval.
families <- list(
  gaussian = list(
    object = function() stats::gaussian(),
    link = "identity",
    inverse_link = identity,
    has_noise = TRUE,
    variance = function(mean) 1,
    draw = function(mean, noise) mean + sqrt(noise) * normal_matrix(nrow(mean), ncol(mean)),
    quantile = function(predictive, probability) {
      latent_quantile(predictive, probability, predictive$noise)
    }
  ),
  poisson = list(
    object = function() stats::poisson(),
    link = "log",
    inverse_link = exp,
    has_noise = FALSE,
    is_discrete = TRUE,
    rule = "counts, which are whole and not negative",
    allows = function(y) y >= 0 & y == round(y),
    degenerate = function(y) all(y == 0),
    variance = identity,
    draw = function(mean, noise) replace(mean, TRUE, stats::rpois(length(mean), mean)),
    quantile = function(predictive, probability) count_quantile(predictive, probability)
  )
)

family_of <- function(fit) families[[fit$model$family %||% "gaussian"]]

has_noise <- function(fit) family_of(fit)$has_noise

has_identity_link <- function(fit) family_of(fit)$link == "identity"

# `family` is a family object, its function or its name, as for glm().
family_name <- function(family) {
  if (is.function(family)) {
    family <- explain_errors(family(), "`family` could not be evaluated")
  }
  if (!inherits(family, "family")) {
    return(check_choice(family, names(families), "family"))
  }
  if (!identical(families[[family$family]]$link, family$link)) {
    abort(
      "`family` must be one of ",
      listing(sprintf("`%s(\"%s\")`", names(families), vapply(families, `[[`, "", "link"))),
      ", not `",
      family$family,
      "(\"",
      family$link,
      "\")`."
    )
  }
  family$family
}

check_response <- function(name, rows, label, to_fit = FALSE) {
  family <- families[[name]]
  if (is.null(family$allows)) {
    return(invisible())
  }
  values <- rows$values[[label]]
  bad <- which(!family$allows(values))[1]
  if (!is.na(bad)) {
    abort(
      "Under `",
      name,
      "()`, `",
      label,
      "` must hold ",
      family$rule,
      ", but is ",
      values[bad],
      " in row ",
      row_names(rows)[bad],
      "."
    )
  }
  if (to_fit && !is.null(family$degenerate) && family$degenerate(values)) {
    abort("Under `", name, "()`, `", label, "` must not be ", values[1], " in every row.")
  }
}

# Sites are iterated only on an exact solver, with all the rows at hand.
check_gaussian <- function(name, what, way_out) {
  if (name != "gaussian") {
    abort("`family = ", name, "()` cannot be used with ", what, ". ", way_out, ".")
  }
}

#' @rdname woodbury-extractors
#' @export
family.woodbury_fit <- function(object, ...) {
  object <- open_regression(object, "object")
  family_of(object)$object()
}
