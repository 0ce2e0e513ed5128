#' Uncertain hyperparameters
#'
#' With few rows the data leave length scales, SDs and the noise uncertain, and intervals that take
#' the best values for true are too narrow. An integrated fit averages over their posterior. Its
#' predictions are a mixture, whose moments, quantiles and draws are what every function reports.
#' [hyperparameters()] and `sigma()` give posterior medians, and `logLik()` stays the evidence at
#' its maximum. The result is the same on every run, and uses none of R's random numbers.
#'
#' @section When a fit is integrated:
#' `integrate = TRUE` always does it, and `FALSE` plugs in the evidence's maximum. Under `"auto"`
#' the one fades into the other, and `print()` says which was used:
#'
#' * [gpr()] and group terms: all of them, from 25 to 50 rows for each, or if a term and the noise
#'   can stand in for each other. At any number of rows, those of a term whose SD rests on under 2
#'   to 4 degrees of freedom, as a weak term's does (6 to 12 where zeros leave it loose), or that
#'   has under 25 to 50 groups or distinct inputs for each. So is the SD of groups with few rows
#'   that are far from normal, as it scales the coefficients.
#' * [blr()]: from 25 to 50 residual degrees of freedom, unless the prior's scale leaves the
#'   effective number of coefficients uncertain by over 2%. [prior_flat()] is always [lm()].
#'   [prior_ard()] is integrated unless that would be very slow.
#' * [ppca()] with missing cells: from 25 to 50 cells in a column for each of its coefficients. With
#'   a `family`, always. Elsewhere its errors allow for the loadings and noise to first order.
#'
#' A `prior` in [estimated()] makes `"auto"` integrate. Over more rows in [data_chunks()] than its
#' sample holds, `gpr()` integrates only over weak terms on splines, under Gaussian noise. `ppca()`
#' integrates over no pieces.
#'
#' Where a family's own parameters, such as cut points, are not integrated over, their uncertainty
#' is added to every answer to first order.
#'
#' @section The default priors:
#' They follow the data's units, and are cut off at any bounds that you give.
#'
#' * Length scale: log-normal, with a median of 0.7 of the inputs' joint range, and 95% within a
#'   factor of 13 of it. For classes a kernel's length scales share that uncertainty, and each has a
#'   log SD of 0.75 about what they share.
#' * A term's SD: its log is Student's t on 3 degrees, with a scale of 1.5, about an equal share of
#'   the response's variance. Through a link, a half-normal factor thins the upper tail: at the
#'   response's size under a log link, and at 50 times that under a logit or probit. In `gpr()` it
#'   rises to the evidence's maximum, or with few rows up to three times.
#' * Noise SD in `gpr()`: its log is Student's t on 3 degrees, with a scale of 1, about a quarter of
#'   the response's SD. A `size`, `shape` or `precision` has the same prior on the noise that it
#'   implies.
#' * Period, `alpha`: log-normal about a typical value, with log SDs of 2 and 1.3.
#' * Correlation: its `atanh()` is normal with an SD of 0.8, which is nearly uniform.
#' * [prior_normal()]: the signal's share of the variance is uniform, and the noise SD is flat in
#'   its log. Through a link, the noise counts as a variance of 3 for classes and 1 otherwise.
#' * [prior_ard()]: the share of columns, or factors, that matter is uniform. The logs of their SDs
#'   are Student's t about a level that they share.
#'
#' A class cannot tell a wider function from a noisier one. So there each flat coefficient's prior
#' is thinned by \eqn{\sqrt{1 + v / 3}}{sqrt(1 + v / 3)}, for the function's variance \eqn{v}, and
#' a plugged-in fit's evidence once more.
#'
#' A kernel with more length scales than there are rows has them tied: each is the same multiple of
#' its input's spread, under any `integrate`. From a third as many, the tied and the free model are
#' both in the mixture.
#'
#' @section Methods:
#' `gpr()` finds the posterior's maxima and samples around each, by adaptive importance sampling.
#' It warns if the weights still rest on few points. The mixture keeps up to 64 components. `blr()`
#' uses quadrature, or for `prior_ard()` a Markov chain. `ppca()` uses variational Bayes for the
#' loadings.
#'
#' The effect of a group with few binary, count or censored rows is skewed, which biases a normal
#' approximation's evidence. For `(1 | g)`, quadrature over each group's effect corrects the SD and
#' its error, under any `integrate`.
#'
#' [add_observations()] and [cross_validate()] reweight the components by the rows that they add or
#' leave out, and the first fits again once too few of them count. A prediction costs one for each
#' component, so use `integrate = FALSE` in a loop where speed matters more than the intervals.
#'
#' @references Cornuet, J.-M., Marin, J.-M., Mira, A. and Robert, C. P. (2012). Adaptive multiple
#'   importance sampling. *Scandinavian Journal of Statistics*, 39(4), 798--812.
#' @concept hyperprior
#' @concept importance sampling
#' @concept empirical Bayes
#' @examples
#' few <- mtcars[1:12, ]
#' integrated <- gpr(mpg ~ wt + hp + qsec, few)
#' plugged <- update(integrated, integrate = FALSE)
#' predict(integrated, mtcars[18:20, ], interval = "prediction")
#' predict(plugged, mtcars[18:20, ], interval = "prediction")
#' @name woodbury-integration
NULL
