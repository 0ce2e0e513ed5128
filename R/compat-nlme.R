#' Random effects and variance components
#'
#' These are nlme's generics, which lme4 exports too, and they lay their results out as lme4 does.
#'
#' `ranef()` gives the posterior means of the intercepts and slopes of each level, for every term
#' that is a [group term][gpr], a [k_group()], a [k_known()], or a [k_linear()] with `by`. Their
#' variances include the uncertainty about the coefficients, and about any hyperparameters that are
#' [integrated over][woodbury-integration], so they are larger than lme4's conditional ones.
#' `VarCorr()` has the SDs and correlations of [hyperparameters()], which also gives their limits.
#' `fixef()` is `coef()`.
#'
#' @param object,x A fit from [blr()] or [gpr()].
#' @param condVar Logical: give the effects' covariances too, as the attribute `postVar`?
#' @param parameter `NULL` for the main function, or a string: [another][woodbury-parameters], such
#'   as `"zeros"`.
#' @param sigma Must be 1.
#' @param ... Must be empty.
#' @return For `ranef()`, a list with a data frame for each grouping, those with most levels first.
#'   It has a row for each level and a column for each effect. `as.data.frame()` of it has `grpvar`,
#'   `term`, `grp`, `condval` and, with `condVar`, `condsd`.
#'
#'   For `VarCorr()`, a list of covariance matrices with the attributes `stddev` and `correlation`,
#'   and the noise SD as its own attribute `sc`. `as.data.frame()` of it has `grp`, `var1`, `var2`,
#'   `vcov` and `sdcor`.
#' @concept random effect
#' @concept mixed model
#' @concept multilevel model
#' @concept variance components
#' @concept BLUP
#' @concept intraclass correlation
#' @seealso `plot(which = "ranef")`; and [draws][woodbury-ecosystem], for an interval of any
#'   function of the variances.
#' @references Bates, D., Maechler, M., Bolker, B. and Walker, S. (2015). Fitting linear
#'   mixed-effects models using lme4. *Journal of Statistical Software*, 67(1).
#' @examplesIf requireNamespace("nlme", quietly = TRUE)
#' fit <- gpr(weight ~ Time + (Time | Chick), ChickWeight)
#' nlme::VarCorr(fit)
#' head(as.data.frame(nlme::ranef(fit, condVar = TRUE)))
#' @name woodbury-effects
#' @exportS3Method nlme::ranef
ranef.woodbury_fit <- function(object, ..., condVar = FALSE, parameter = NULL) {
  check_dots_empty("ranef", ...)
  object <- for_parameter(open_regression(object, "object"), parameter)
  effects <- group_effects(object, check_flag(condVar, "condVar"))
  groupings <- vapply(effects, `[[`, "", "grouping")
  tables <- lapply(split(effects, factor(groupings, unique(groupings))), function(own) {
    covariances <- lapply(own, `[[`, "covariances")
    structure(
      as.data.frame(do.call(cbind, lapply(own, `[[`, "means"))),
      postVar = if (condVar && length(own) > 1) covariances else covariances[[1]]
    )
  })
  structure(tables, class = c("woodbury_ranef", "list"))
}

#' @export
print.woodbury_ranef <- function(x, ...) {
  print(lapply(x, structure, postVar = NULL), ...)
  invisible(x)
}

#' @export
as.data.frame.woodbury_ranef <- function(x, ...) {
  tables <- Map(
    function(grouping, means) {
      blocks <- attr(means, "postVar")
      table <- effects_table(grouping, as.matrix(means), if (!is.list(blocks)) blocks)
      if (is.list(blocks)) {
        variances <- lapply(blocks, function(own) {
          t(rbind(apply(own, 3, function(one) diag(as.matrix(one)))))
        })
        table$condsd <- sqrt(unlist(variances, use.names = FALSE))
      }
      table
    },
    names(x),
    x
  )
  do.call(rbind, unname(tables))
}

#' @rdname woodbury-effects
#' @exportS3Method nlme::fixef
fixef.woodbury_fit <- function(object, ..., parameter = NULL) {
  check_dots_empty("fixef", ...)
  stats::coef(open_regression(object, "object"), parameter = parameter)
}

#' @rdname woodbury-effects
#' @exportS3Method nlme::VarCorr
VarCorr.woodbury_fit <- function(x, sigma = 1, ..., parameter = NULL) {
  check_dots_empty("VarCorr", ...)
  check_not_asked("VarCorr", list(sigma = sigma), list(sigma = 1))
  x <- for_parameter(open_regression(x, "x"), parameter)
  check_fitted_together(x)
  components <- variance_components(x)
  if (length(components) == 0) {
    abort("`VarCorr()` needs a fit with a group term, such as `(1 | g)`. Use `hyperparameters()`.")
  }
  if (!is.null(x$rows)) {
    x$rows <- active_rows(x$rows)
    levels <- vapply(components, function(own) count_effects(x, own$term) / length(own$names), 0)
    components <- components[order(-levels)]
  }
  table <- hyperparameters(x)
  structure(
    lapply(components, component_covariance, table$estimate),
    sc = if (has_noise(x)) utils::tail(table$estimate[table$term != "family"], 1) else 1,
    useSc = has_noise(x),
    class = "woodbury_varcorr"
  )
}

#' @export
as.data.frame.woodbury_varcorr <- function(x, ...) {
  check_not_asked("as.data.frame", list(...), list(order = "cov.last"))
  tables <- Map(
    function(grp, covariance) {
      names <- rownames(covariance)
      below <- lower.tri(covariance)
      data.frame(
        grp,
        var1 = c(names, names[col(below)[below]]),
        var2 = c(rep(NA_character_, length(names)), names[row(below)[below]]),
        vcov = c(diag(covariance), covariance[below]),
        sdcor = c(attr(covariance, "stddev"), attr(covariance, "correlation")[below]),
        row.names = NULL
      )
    },
    names(x),
    x
  )
  noise <- if (attr(x, "useSc")) {
    data.frame(
      grp = "Residual",
      var1 = NA,
      var2 = NA,
      vcov = attr(x, "sc")^2,
      sdcor = attr(x, "sc")
    )
  }
  do.call(rbind, c(unname(tables), list(noise)))
}

#' @export
print.woodbury_varcorr <- function(x, digits = 4, ...) {
  table <- as.data.frame(x)
  is_sd <- is.na(table$var2)
  sds <- table[is_sd, ]
  correlations <- function(grp, name) {
    paste(
      sprintf("%5.2f", table$sdcor[table$grp == grp & table$var2 %in% name & !is_sd]),
      collapse = " "
    )
  }
  shown <- data.frame(
    Groups = ifelse(duplicated(sds$grp), "", sds$grp),
    Name = ifelse(is.na(sds$var1), "", sds$var1),
    Variance = format(sds$vcov, digits = digits),
    Std.Dev. = format(sds$sdcor, digits = digits),
    Corr = mapply(correlations, sds$grp, sds$var1, USE.NAMES = FALSE)
  )
  print(shown[seq_len(4 + !all(is_sd))], right = FALSE, row.names = FALSE)
  invisible(x)
}
