#' Predict and simulate from a regression
#'
#' The predictive variance is the **epistemic** variance of the function, which more data would
#' shrink, plus the **aleatoric** variance of the noise, `noise_sd^2 / weight`, which they would
#' not. New data are matched by name and give one result for each row, `NA` for a row with a missing
#' input.
#'
#' The limits of an [integrated][woodbury-integration] fit are the quantiles of its mixture.
#' Otherwise they are \eqn{\mathrm{mean} \pm t \sqrt{\mathrm{variance}}}{mean +/- t sqrt(variance)}.
#' If the noise was learnt, \eqn{t} is Student's on \eqn{n - q} degrees of freedom, \eqn{q} being
#' the number of columns with a flat prior; otherwise it is normal.
#'
#' @section Other families:
#' Under the other [families] the mean is that of the response, as in \eqn{E[e^f]}{E[exp(f)]} for a
#' count. The epistemic variance is that of \eqn{E[y \mid f]}{E[y | f]}, and credible limits are its
#' quantiles. Prediction limits of a count are whole numbers that cover at least `level`; those of a
#' share are for as many trials as `weights`. A censored response is predicted as it would be
#' uncensored. Joint distributions, terms and derivatives are of \eqn{f}.
#'
#' Ordered and unordered classes get a matrix of probabilities; with `se.fit` or a credible
#' `interval`, a list of the matrices `fit`, `se.fit`, `lwr` and `upr`. Their `"moments"` are of
#' each class's indicator, one `response` after another. Unordered classes have a function each, so
#' `"link"` gives a matrix, and other answers about \eqn{f} a list by class. `simulate()` draws
#' factors for a factor, and with `noise = FALSE` the function of ordered classes.
#'
#' @section Terms:
#' Each term is centred on the training rows, in its mean and in its variance. `terms` gives the
#' sum of those named, without the constant or offsets; add `"(Intercept)"` for the constant.
#' `exclude` gives the prediction with those terms held at their training average, or at zero for
#' terms with `by` or [k_group()], which gives the population's curve. A term that is left out needs
#' no columns in `newdata`. Under [vecchia()], the kernels of a sum are told apart only by each
#' point's neighbours, so their bands are wider than an exact fit's.
#'
#' @param object A fit from [blr()] or [gpr()].
#' @param newdata A data frame or list, or a matrix for a fit to one. `NULL` means the training
#'   rows.
#' @param type A string: `"response"`, `"link"`, `"moments"`, `"joint"`, `"terms"` or `"class"`.
#' @param se.fit Logical: give the epistemic standard deviation too?
#' @param interval A string: `"none"`, `"credible"` (or `"confidence"`) for the function, or
#'   `"prediction"` for a new observation.
#' @param level A number: the interval's probability.
#' @param terms,exclude Character vectors of term names.
#' @param deriv A string: the numeric column by which to differentiate. A derivative has no noise.
#' @param noise Logical: are joint predictions and draws of new observations, or of the function?
#' @param weights A numeric vector, or a one-sided formula: the new rows' precisions.
#' @param neighbours An integer: under [vecchia()], the training rows that each prediction uses.
#' @param nsim An integer: the number of draws.
#' @param seed `NULL`, or an integer seed for these draws alone.
#' @param ... Must be empty.
#' @return By `type`:
#' * `"response"`: a numeric vector, or with an `interval` a matrix of `fit`, `lwr` and `upr`. With
#'   `se.fit`, a list of that as `fit`, and `se.fit`, `df` and `residual.scale`.
#' * `"link"`: the same for the latent function, which under Gaussian noise is no different.
#' * `"moments"`: a data frame of `mean`, `variance`, `epistemic` and `aleatoric`.
#' * `"class"`: a factor of the most probable classes.
#' * `"joint"`: an [mvnormal()].
#' * `"terms"`: a matrix with a column for each term and the attribute `constant`. With `se.fit` or
#'   an `interval`, a list as from [predict.lm()].
#'
#' `simulate()` gives a data frame with a column for each joint draw. Beyond 2000 rows, or fewer
#' under [vecchia()], a Gaussian process is drawn without forming its covariance. Each product of
#' kernels is then drawn from its prior, exactly at some knots and elsewhere given 30 nearby points,
#' and the sum is corrected by the data. Under [vecchia()] joint results are those of the errors of
#' each row's own prediction, and `type = "joint"` takes time quadratic in the neighbours used.
#' @inherit gpr references
#' @examples
#' fit <- gpr(dist ~ speed, cars)
#' new <- data.frame(speed = c(10, 30))
#' predict(fit, new, type = "moments")
#' predict(fit, new, interval = "prediction")
#' predict(fit, new, deriv = "speed", interval = "credible")
#' simulate(fit, nsim = 3, seed = 1, newdata = new)
#'
#' # Components
#' air <- gpr(Ozone ~ k_rbf(Wind, name = "wind") + k_rbf(Temp, name = "heat"), na.omit(airquality))
#' head(predict(air, type = "terms"))
#' predict(air, data.frame(Temp = 90), terms = "heat", interval = "credible")
#' @export
predict.woodbury_gpr <- function(
  object,
  newdata = NULL,
  type = c("response", "moments", "joint", "terms", "link", "class"),
  se.fit = FALSE,
  interval = c("none", "credible", "confidence", "prediction"),
  level = 0.95,
  terms = NULL,
  exclude = NULL,
  deriv = NULL,
  noise = FALSE,
  weights = NULL,
  neighbours = NULL,
  ...
) {
  check_dots_empty("predict", ...)
  object <- open_fit(object)
  type <- check_choice(type, c("response", "moments", "joint", "terms", "link", "class"), "type")
  interval <- check_choice(interval, c("none", "credible", "confidence", "prediction"), "interval")
  shape <- list(
    se.fit = check_flag(se.fit, "se.fit"),
    interval = interval,
    level = check_level(level)
  )
  check_shape(type, shape, check_flag(noise, "noise"))
  query <- new_query(
    object,
    newdata,
    list(
      terms = terms,
      exclude = exclude,
      deriv = deriv,
      weights = weights,
      neighbours = neighbours,
      noisy = type == "moments" || interval == "prediction" || noise,
      link = type %in% c("joint", "terms", "link")
    )
  )
  if (gives_chances(object$model$family) && !query$link && type != "class") {
    return(
      if (type == "moments") {
        shape_chance_moments(object, query)
      } else {
        shape_chances(object, query, shape)
      }
    )
  }
  answer <- function(fit) {
    switch(
      type,
      link = ,
      response = shape_response(fit, query, shape),
      moments = shape_moments(fit, query),
      joint = shape_joint(fit, query),
      terms = shape_terms(fit, query, shape)
    )
  }
  if (type == "class") shape_class(object, query) else by_class(object, answer, beside_classes)
}

#' @rdname predict.woodbury_gpr
#' @export
predict.woodbury_blr <- predict.woodbury_gpr

check_shape <- function(type, shape, noise) {
  if (type %in% c("moments", "joint") && (shape$se.fit || shape$interval != "none")) {
    abort(
      "`se.fit` and `interval` do not apply to `type = \"",
      type,
      "\"`, which has the variances already."
    )
  }
  if (type == "class" && (shape$se.fit || shape$interval != "none")) {
    abort("`se.fit` and `interval` do not apply to `type = \"class\"`.")
  }
  if (noise && type != "joint") {
    abort(
      "`noise` applies only to `type = \"joint\"`. Use `interval = \"prediction\"` or ",
      "`type = \"moments\"`."
    )
  }
}

#' @rdname predict.woodbury_gpr
#' @export
simulate.woodbury_gpr <- function(
  object,
  nsim = 1,
  seed = NULL,
  newdata = NULL,
  noise = TRUE,
  terms = NULL,
  exclude = NULL,
  deriv = NULL,
  weights = NULL,
  neighbours = NULL,
  ...
) {
  check_dots_empty("simulate", ...)
  object <- open_fit(object)
  nsim <- check_count(nsim, "nsim")
  query <- new_query(
    object,
    newdata,
    list(
      terms = terms,
      exclude = exclude,
      deriv = deriv,
      weights = weights,
      neighbours = neighbours,
      noisy = check_flag(noise, "noise")
    )
  )
  if (!noise) {
    check_one_function(object)
  }
  query$target$draws <- nsim
  check_draws(query$rows$count, nsim)
  with_seed(seed, {
    draws <- predictive_draws(answer_query(object, query, "draws"), noise)
    frame <- draws_frame(fill_rows(draws, query$known), query$names)
    # As for glm(), a factor is drawn as one.
    if (noise && is_factor_response(object$design) && all(draws == round(draws))) {
      frame[] <- lapply(frame, as_classes, design = object$design)
    }
    frame
  })
}

#' @rdname predict.woodbury_gpr
#' @export
simulate.woodbury_blr <- simulate.woodbury_gpr

# A query has the complete `rows`, which of all the rows they are (`known`), the `names` of all, the
# `target`, whether it is on the scale of the `link` and, if it is `noisy`, the `noise` variances.
new_query <- function(fit, newdata, asked) {
  fit <- without_dispatch(fit)
  target <- choose_target(fit, asked$terms, asked$exclude)
  if (!has_exact_sites(fit$model$family)) {
    check_scale(fit, asked, target)
  }
  noisy <- asked$noisy && is.null(asked$deriv)
  labels <- target_labels(fit, target)
  needed <- if (noisy) distinct(c(labels, noise_labels(fit$noise), asked$also)) else labels
  query <- query_rows(fit, newdata, needed, asked$weights)
  if (!is.null(asked$also) && !is.null(newdata)) {
    query$rows <- read_response(fit$design, query$rows)
  }
  if (!is.null(asked$deriv)) {
    target <- differentiate_target(fit, target, query$rows, asked$deriv, labels)
  }
  if (!is.null(asked$neighbours)) {
    target$neighbours <- check_neighbours(asked$neighbours)
  }
  target$available <- labels
  query$target <- target
  query$link <- isTRUE(asked$link)
  query$noise <- if (noisy) predictive_noise(fit, query$rows) else as.double(!has_noise(fit))
  query
}

# Under a link, parts of the function have no response, and the function has no noise.
check_scale <- function(fit, asked, target) {
  problem <- if (!is.null(asked$weights) && family_of(fit)$repeats_rows) {
    "`weights` apply only to the rows that are fitted"
  } else if (isTRUE(asked$link)) {
    if (asked$noisy && !takes(fit$design, "censored")) {
      "the link's scale has no new observations: use `simulate()`, or another `type`"
    }
  } else if (!has_identity_link(fit) && (!is.null(asked$deriv) || target$constant == 0)) {
    "a derivative or a centred term is on the link's scale: use `predict(type = \"link\")`"
  }
  if (!is.null(problem)) {
    abort(under_family(fit$design), problem, ".")
  }
}

query_rows <- function(fit, newdata, labels, weights) {
  rows <- if (is.null(newdata)) {
    training_rows(fit, "Predicting without `newdata`")
  } else {
    replay_design(fit$design, newdata, labels)
  }
  if (is_formula(weights)) {
    weights <- evaluate_call(
      right_side(weights),
      if (is.list(newdata)) newdata,
      environment(weights),
      "weights"
    )
  }
  if (length(weights) == 1) {
    weights <- rep(weights, rows$count)
  }
  if (!is.null(weights)) {
    rows$weights <- check_weights(weights, rows$count)
  }
  if (is.null(newdata)) {
    # na.exclude() asks for the rows that were left out to be put back.
    places <- stats::napredict(rows$omitted, stats::setNames(seq_len(rows$count), row_names(rows)))
    return(list(
      rows = rows,
      known = unname(!is.na(places)),
      names = names(places),
      automatic = FALSE
    ))
  }
  missing <- incomplete_rows(rows$values[labels], rows)
  list(
    rows = if (is.null(missing)) rows else subset_rows(rows, !missing),
    known = if (is.null(missing)) TRUE else !missing,
    names = row_names(rows),
    automatic = is.null(rows$names)
  )
}

# The query's predictive distribution, with what is `wanted` of posterior_of().
answer_query <- function(fit, query, wanted, target = query$target) {
  if (has_classes(fit)) {
    return(by_class(
      fit,
      function(own) answer_query(own, query, wanted, target),
      classes_predictive
    ))
  }
  rows <- query$rows
  if (rows$count == 0) {
    at <- list(
      mean = numeric(),
      variance = numeric(),
      covariance = matrix(0, 0, 0),
      draws = structure(matrix(0, 0, target$draws %||% 0), from = rep(1, target$draws %||% 0))
    )
  } else {
    at <- posterior_of(fit, rows, target, wanted)
  }
  fit <- without_dispatch(fit)
  at$mean <- at$mean + target_offset(fit, rows, target)
  if (anyNA(at$mean) || anyNA(at$variance) || anyNA(at$draws)) {
    abort(
      "The prediction is not a number: the fit is damaged, or the new rows are too large ",
      "or outside a term's domain."
    )
  }
  predictive <- predictive_for(fit, at, query$noise)
  if (query$link) on_link_scale(predictive) else predictive
}
