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
#' share are for as many trials as `weights`, or else as `newdata` has in the columns of a
#' `cbind()` response, or else one. A censored response is predicted as it would be
#' uncensored. Joint distributions, terms and derivatives are of \eqn{f}.
#'
#' Under a log link, the mean of a loosely known function would be ruled by a far tail that no row
#' supports. So for means, variances, limits and draws of the response, \eqn{f} has a prior limit at
#' which its normal is cut off: a thousand times the row's median rate, kept between 10 and 100
#' times the larger of that median and the largest rate in the data. Results on the link's scale,
#' and [log_density()], are not cut off.
#'
#' Ordered and unordered classes get a matrix of probabilities; with `se.fit` or a credible
#' `interval`, a list of the matrices `fit`, `se.fit`, `lwr` and `upr`. Their `"moments"` are of
#' each class's indicator, one `response` after another. Unordered classes have a function each, so
#' `"link"` gives a matrix, and other answers about \eqn{f} a list by class. `simulate()` draws
#' factors for a factor, matrices for `cbind(successes, failures)`, and with `noise = FALSE` the
#' function of ordered classes.
#'
#' @section Averages, totals and contrasts:
#' `combine = ~zone` gives each zone's average in place of its rows, and `~1` the average of all. A
#' matrix gives a result for each of its rows, whose columns weigh the rows of `newdata`: ones for a
#' total, or 1 and -1 for a contrast. A new observation is then that sum of new observations. The
#' rows' joint uncertainty is exact, and their covariance is never formed. Where the sum is not
#' linear in the function, through a link or on the original scale, its mean is still exact, and its
#' variance and limits come from 1,000 to 10,000 repeatable draws.
#'
#' @section The original scale:
#' For a response such as `log(y)`, `scale = "original"` predicts `y` itself. The mean is
#' \eqn{E[y]}, not the median; credible limits are those of \eqn{E[y \mid f]}{E[y | f]}, and
#' prediction limits are those of the fit, transformed back. It undoes any nesting of `log()`,
#' `log1p()`, `log2()`, `log10()`, `exp()`, `sqrt()`, powers, `qlogis()`, `qnorm()`, `asinh()`,
#' `asin()`, `atanh()`, `scale()` and arithmetic with constants, about a column or a quantity such
#' as `k / n`. Anything else is an error. A root or an angle that is predicted beyond its range
#' counts as that range's end.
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
#' @param type A string: `"response"`, `"link"`, `"moments"`, `"joint"`, `"terms"`, `"class"`,
#'   `"survival"` or `"exceedance"`.
#' @param se.fit Logical: give the epistemic standard deviation too?
#' @param interval A string: `"none"`, `"credible"` (or `"confidence"`) for the function, or
#'   `"prediction"` for a new observation.
#' @param level A number: the interval's probability.
#' @param terms,exclude Character vectors of term names.
#' @param deriv A string: the numeric column by which to differentiate. A derivative has no noise.
#' @param noise Logical: are joint predictions, exceedances and draws of new observations, or of
#'   the function?
#' @param weights A numeric vector, or a one-sided formula: the new rows' precisions.
#' @param neighbours An integer: under [vecchia()], the training rows that each prediction uses.
#' @param combine A one-sided formula of the columns that name each row's zone, or a numeric matrix
#'   with a column for each row.
#' @param scale A string: `"fitted"` for the response as it is in the formula, or `"original"`.
#' @param re.form As in lme4: `NULL` for all the group terms, `NA` or `~0` for none, or a formula of
#'   some.
#' @param parameter `NULL` for the response, or a string: [the function][woodbury-parameters] to
#'   predict instead, such as `"zeros"`.
#' @param times A numeric vector: the times for `type = "survival"`.
#' @param threshold For `type = "exceedance"`: a number, or one for each result.
#' @param nsim An integer: the number of draws.
#' @param seed `NULL`, or an integer seed for these draws alone.
#' @param ... Must be empty.
#' @return By `type`:
#' * `"response"`: a numeric vector, or with an `interval` a matrix of `fit`, `lwr` and `upr`. With
#'   `se.fit`, a list of that as `fit`, and `se.fit`, `df` and `residual.scale`.
#' * `"link"`: the same for the latent function, which under Gaussian noise is no different.
#' * `"moments"`: a data frame of `mean`, `variance`, `epistemic` and `aleatoric`.
#' * `"class"`: a factor of the most probable classes.
#' * `"survival"`: a matrix of [survival probabilities][woodbury-survival], rows by `times`. With
#'   `se.fit` or an `interval`, a list of such matrices.
#' * `"exceedance"`: the probability that the response's mean is above `threshold`, or with
#'   `noise = TRUE` that a new observation is. For classes it is a matrix, and is of each one's
#'   probability.
#' * `"joint"`: an [mvnormal()].
#' * `"terms"`: a matrix with a column for each term and the attribute `constant`. With `se.fit` or
#'   an `interval`, a list as from [predict.lm()].
#'
#' [Several responses][woodbury-responses] have a column each.
#'
#' `simulate()` gives a data frame with a column for each joint draw. Beyond 2000 rows, or fewer
#' under [vecchia()], a Gaussian process is drawn without forming its covariance. Each product of
#' kernels is then drawn from its prior, exactly at some knots and elsewhere given 30 nearby points,
#' and the sum is corrected by the data. Under [vecchia()] joint results are those of the errors of
#' each row's own prediction, and `type = "joint"` takes time quadratic in the neighbours used.
#' @inherit gpr references
#' @concept kriging variance
#' @concept block kriging
#' @concept prediction interval
#' @concept conditional simulation
#' @concept exceedance probability
#' @examples
#' fit <- gpr(dist ~ speed, cars)
#' new <- data.frame(speed = c(10, 30))
#' predict(fit, new, type = "moments")
#' predict(fit, new, interval = "prediction")
#' predict(fit, new, deriv = "speed", interval = "credible")
#' simulate(fit, nsim = 3, seed = 1, newdata = new)
#'
#' # The gain from 10 to 30, and a mean in the response's own units
#' predict(fit, new, combine = rbind(gain = c(-1, 1)), interval = "credible")
#' predict(gpr(log(dist) ~ speed, cars), new, scale = "original", interval = "prediction")
#'
#' # Components
#' air <- gpr(Ozone ~ k_rbf(Wind, name = "wind") + k_rbf(Temp, name = "heat"), na.omit(airquality))
#' head(predict(air, type = "terms"))
#' predict(air, data.frame(Temp = 90), terms = "heat", interval = "credible")
#' @export
predict.woodbury_gpr <- function(
  object,
  newdata = NULL,
  type = c("response", "moments", "joint", "terms", "link", "class", "survival", "exceedance"),
  se.fit = FALSE,
  interval = c("none", "credible", "confidence", "prediction"),
  level = 0.95,
  terms = NULL,
  exclude = NULL,
  deriv = NULL,
  noise = FALSE,
  weights = NULL,
  neighbours = NULL,
  ...,
  combine = NULL,
  scale = c("fitted", "original"),
  re.form = NULL,
  parameter = NULL,
  times = NULL,
  threshold = NULL
) {
  check_dots_empty("predict", ...)
  asked <- list(
    type = type,
    se.fit = se.fit,
    interval = interval,
    level = level,
    terms = terms,
    exclude = exclude,
    deriv = deriv,
    noise = noise,
    weights = weights,
    neighbours = neighbours,
    combine = combine,
    scale = scale,
    re.form = re.form,
    parameter = parameter,
    times = times,
    threshold = threshold
  )
  plan <- remembered_last(object, asked, plan_prediction(open_fit(object), asked))
  query <- new_query(plan$fit, newdata, plan$asked, plan$query)
  warn_of_empty_cells(plan$fit, query)
  plan$shaper(plan$fit, query, plan$asked$type, plan$shape)
}

#' @rdname predict.woodbury_gpr
#' @export
predict.woodbury_blr <- predict.woodbury_gpr

# All that predict() makes of its arguments before it reads the new data.
plan_prediction <- function(fit, asked) {
  types <- c("response", "moments", "joint", "terms", "link", "class", "survival", "exceedance")
  type <- asked$type <- check_choice(asked$type, types, "type")
  if (!is.null(asked$parameter) && has_classes(fit) && !type %in% c("link", "terms", "joint")) {
    abort("A class's function is on the link's scale, so `parameter` needs `type = \"link\"`.")
  }
  fit <- for_parameter(fit, asked$parameter)
  check_times(fit, type, asked$times)
  check_threshold(type, asked$threshold)
  if (!is.null(asked$re.form)) {
    exclude <- asked$exclude
    named <- if (is.numeric(exclude)) term_labels(fit)[match_terms(fit, exclude, "exclude")]
    given <- list(exclude = named %||% exclude, re.form = asked$re.form)
    asked["exclude"] <- list(excluded_terms(fit, given))
  }
  intervals <- c("none", "credible", "confidence", "prediction")
  shape <- list(
    interval = check_choice(asked$interval, intervals, "interval"),
    se.fit = check_flag(asked$se.fit, "se.fit"),
    level = check_level(asked$level),
    times = asked$times,
    threshold = asked$threshold,
    noise = check_flag(asked$noise, "noise")
  )
  check_shape(type, shape, shape$noise)
  asked$noisy <- type == "moments" || shape$interval == "prediction" || shape$noise
  asked$link <- type %in% c("joint", "terms", "link")
  asked$in_time <- type == "survival"
  list(
    # Without a class, each of the many reads of a field spares R a search for a method.
    fit = unclass(fit),
    asked = asked,
    shape = shape,
    query = plan_query(fit, asked),
    shaper = if (has_responses(fit)) shape_responses else shape_of
  )
}

check_shape <- function(type, shape, noise) {
  if (type %in% c("moments", "joint") && (shape$se.fit || shape$interval != "none")) {
    abort(
      "`se.fit` and `interval` do not apply to `type = \"",
      type,
      "\"`, which has the variances already."
    )
  }
  if (type %in% c("class", "exceedance") && (shape$se.fit || shape$interval != "none")) {
    abort("`se.fit` and `interval` do not apply to `type = \"", type, "\"`.")
  }
  if (noise && !type %in% c("joint", "exceedance")) {
    abort(
      "`noise` applies only to `type = \"joint\"` and `\"exceedance\"`. Use ",
      "`interval = \"prediction\"` or `type = \"moments\"`."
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
  ...,
  combine = NULL,
  scale = c("fitted", "original")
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
      combine = combine,
      scale = scale,
      noisy = check_flag(noise, "noise"),
      in_time = noise && is.null(combine)
    )
  )
  warn_of_empty_cells(object, query)
  query$target$draws <- nsim
  if (has_responses(object)) {
    return(with_seed(seed, simulate_responses(object, query, noise)))
  }
  if (!noise) {
    check_one_function(object)
  }
  if (!is.null(query$sums)) {
    return(with_seed(seed, draws_frame(drawn_sums(object, query, nsim, noise), query$names)))
  }
  form <- form_of(object)
  check_draws(
    as.double(length(query$names)) * max(length(form$directions[, 1]), length(form$parts), 1),
    nsim
  )
  with_seed(seed, {
    draws <- if (noise && has_hazard(object)) {
      draw_event_times(object, query)
    } else {
      predictive_draws(answer_query(object, query, "draws"), noise)
    }
    frame <- draws_frame(fill_rows(draws, query$known), query$names)
    if (noise) {
      frame[] <- lapply(frame, drawn_response_form(object$design, query, draws))
    }
    frame
  })
}

# As for glm(), a factor is drawn as one, and so are successes beside failures.
drawn_response_form <- function(design, query, draws) {
  if (has_trials(design)) {
    trials <- fill_rows(
      trials_of(1 / row_weights(query$rows)) * (row_weights(query$rows) > 0),
      query$known
    )
    names <- list(NULL, design$variables[[design$response]]$names)
    function(shares) `dimnames<-`(round(trials * cbind(shares, 1 - shares)), names)
  } else if (is_factor_response(design) && all(draws == round(draws))) {
    function(codes) as_classes(design, codes)
  } else {
    identity
  }
}

#' @rdname predict.woodbury_gpr
#' @export
simulate.woodbury_blr <- simulate.woodbury_gpr
