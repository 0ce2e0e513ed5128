# What follows for classes from a predictive distribution.

gives_probabilities <- function(name) !is.null(families[[name]]$probabilities)

# Whether each of the rows is one of a few classes, and not a share of several trials.
has_class_rows <- function(fit, rows) {
  gives_probabilities(fit$model$family) ||
    takes(fit$design, "two_levels") && all(rows$values[[fit$design$response]] %in% 0:1)
}

has_class_functions <- function(predictive) identical(families[[predictive$family]]$takes, "levels")

# A row for each row, and a column for each class.
class_probabilities <- function(predictive) {
  probabilities <- if (has_class_functions(predictive) && !is.null(predictive$joint)) {
    list(
      if (isTRUE(predictive$is_mode)) {
        means_at_mode(predictive)
      } else {
        spread_of_means(predictive)$mean
      }
    )
  } else if (!is.null(predictive$classes)) {
    lapply(predictive$classes, predictive_mean)
  } else if (gives_probabilities(predictive$family)) {
    lapply(seq_len(predictive$likelihood$classes), function(k) {
      exp(predictive_log_density(predictive, list(response = k)))
    })
  } else {
    list(1 - predictive_mean(predictive), predictive_mean(predictive))
  }
  probabilities <- pmax(do.call(cbind, unname(probabilities)), .Machine$double.xmin)
  probabilities / rowSums(probabilities)
}

functions_of <- function(predictive) predictive$classes %||% list(predictive)

# How the function moves with each column of the root of the likelihood's parameters, or NULL.
function_moves <- function(predictive) {
  count <- ncol(predictive$parameter_root)
  if (is.null(count)) {
    return(NULL)
  }
  shares <- if (is.null(predictive$shifts)) 0 else predictive$shares
  # The components' are side by side.
  each <- matrix(predictive$shifts %||% 0, NROW(predictive$mean) * count, length(shares))
  matrix(each %*% shares, ncol = count)
}

# The probabilities in some `rows` at evenly spread points of the posterior: a matrix for each
# class, with a column for each point. The points are those of a Kronecker sequence.
spread_of_probabilities <- function(predictive, rows, moves, count = 1000) {
  functions <- functions_of(predictive)
  points <- even_points(count, 2 * length(functions) + NCOL(moves) * !is.null(moves))
  points <- (apply(points, 2, rank) - 0.5) / count
  from <- lapply(seq_along(functions), function(k) {
    pmin(
      findInterval(points[, 2 * k], cumsum(functions[[k]]$shares)) + 1,
      length(functions[[k]]$shares)
    )
  })
  scores <- if (!is.null(moves)) t(stats::qnorm(points[, -(1:2), drop = FALSE]))
  moves <- moves[rows, , drop = FALSE]
  latent <- lapply(seq_along(functions), function(k) {
    at <- function(values) as.matrix(values)[rows, from[[k]], drop = FALSE]
    own <- pmax(at(functions[[k]]$variance) - if (is.null(moves)) 0 else rowSums(moves^2), 0)
    at(functions[[k]]$mean) +
      scale_columns(sqrt(own), stats::qnorm(points[, 2 * k - 1])) +
      if (is.null(moves)) 0 else moves %*% scores
  })
  families[[predictive$family]]$probabilities(
    latent,
    parameters_from(functions[[1]], from[[1]], scores)
  )
}

# For one function. A row that counts twice gives the mean square of its class's probability, and
# the likelihood's parameters add to that to first order.
probability_variances <- function(predictive, moves) {
  step <- 1e-3
  if (!is.null(moves)) {
    predictive$variance <- pmax(predictive$variance - rowSums(moves^2), 0)
  }
  moment <- function(class, power, own = predictive) {
    exp(predictive_log_density(own, list(response = class, weights = power)))
  }
  moved <- lapply(seq_len(NCOL(moves) * !is.null(moves)), function(k) {
    own <- predictive
    own$mean <- own$mean + step * moves[, k]
    own$likelihood$parameters <- own$likelihood$parameters * exp(step * own$parameter_root[, k])
    own
  })
  vapply(
    seq_len(predictive$likelihood$classes),
    function(class) {
      mean <- moment(class, 1)
      squares <- lapply(moved, function(own) ((moment(class, 1, own) - mean) / step)^2)
      Reduce(`+`, squares, pmax(moment(class, 2) - mean^2, 0))
    },
    numeric(NROW(predictive$mean))
  )
}

# Matrices of the probabilities' epistemic `variance` and, for a `level`, their `lwr` and `upr`
# limits.
probability_uncertainties <- function(predictive, probabilities, level = NULL) {
  if (!is.null(predictive$joint)) {
    return(lapply(spread_of_means(predictive, level)[-1], `dimnames<-`, dimnames(probabilities)))
  }
  uncertainties <- rep(list(probabilities), if (is.null(level)) 1 else 3)
  names(uncertainties) <- c("variance", "lwr", "upr")[seq_along(uncertainties)]
  moves <- function_moves(predictive)
  has_several <- !is.null(predictive$classes)
  all <- seq_len(if (has_several || !is.null(level)) nrow(probabilities) else 0)
  for (rows in split(all, all %/% 500)) {
    spread <- spread_of_probabilities(predictive, rows, moves)
    for (k in seq_along(spread)) {
      own <- spread[[k]]
      if (has_several) {
        uncertainties$variance[rows, k] <- rowMeans((own - rowMeans(own))^2)
      }
      if (!is.null(level)) {
        sorted <- matrix(own[order(row(own), own)], ncol(own))
        uncertainties$lwr[rows, k] <- sorted[ceiling(ncol(own) * (1 - level) / 2), ]
        uncertainties$upr[rows, k] <- sorted[ceiling(ncol(own) * (1 + level) / 2), ]
      }
    }
  }
  if (!has_several && nrow(probabilities) > 0) {
    uncertainties$variance[] <- probability_variances(predictive, moves)
  }
  uncertainties$variance <- pmin(uncertainties$variance, probabilities * (1 - probabilities))
  uncertainties
}

named_probabilities <- function(fit, predictive) {
  `colnames<-`(class_probabilities(predictive), fit$design$classes)
}

shape_probabilities <- function(fit, query, shape) {
  if (shape$interval == "prediction") {
    abort("A class has no prediction interval: its probabilities say what to expect.")
  }
  sums <- query$sums
  predictive <- answer_query(fit, query[names(query) != "sums"], "variance")
  probabilities <- named_probabilities(fit, predictive)
  if (!is.null(sums)) {
    probabilities <- `colnames<-`(add_up(sums, probabilities), colnames(probabilities))
  }
  if (wanted_for(shape) == "mean") {
    return(for_all_rows(probabilities, query))
  }
  level <- if (shape$interval != "none") shape$level
  uncertainties <- if (is.null(sums)) {
    probability_uncertainties(predictive, probabilities, level)
  } else {
    summed_probability_uncertainties(fit, query, level)
  }
  lapply(
    c(list(fit = probabilities, se.fit = sqrt(uncertainties$variance)), uncertainties[-1]),
    for_all_rows,
    query
  )
}

# One class after another, for the indicator of each.
shape_probability_moments <- function(fit, query) {
  check_not_summed(query)
  predictive <- answer_query(fit, query, "variance")
  probabilities <- named_probabilities(fit, predictive)
  variance <- probabilities * (1 - probabilities)
  epistemic <- probability_uncertainties(predictive, probabilities)$variance
  columns <- list(
    mean = probabilities,
    variance = variance,
    epistemic = epistemic,
    aleatoric = variance - epistemic
  )
  data.frame(
    lapply(columns, function(values) c(fill_rows(values, query$known))),
    response = as_classes(fit$design, rep(seq_len(ncol(probabilities)), each = length(query$names)))
  )
}

likeliest_class <- function(design, probabilities) {
  as_classes(
    design,
    stats::setNames(max.col(probabilities, "first"), rownames(probabilities)) -
      takes(design, "two_levels")
  )
}

check_not_summed <- function(query) {
  if (!is.null(query$sums)) {
    abort("Classes cannot be added up, so `combine` needs `type = \"response\"` or `\"link\"`.")
  }
}

shape_class <- function(fit, query) {
  check_not_summed(query)
  if (!takes(fit$design, level_forms)) {
    abort("`type = \"class\"` needs a `family` for classes, not `", family_of(fit)$typed, "`.")
  }
  probabilities <- class_probabilities(answer_query(fit, query, "variance"))
  likeliest_class(fit$design, for_all_rows(probabilities, query))
}

# Each class's result on the link's scale, side by side if it is a vector.
beside_classes <- function(parts) {
  if (is.vector(parts[[1]], "numeric")) do.call(cbind, parts) else parts
}

# A matrix for each class, with a column for each of the `chosen` draws.
drawn_probabilities <- function(predictive, chosen = TRUE) {
  own <- functions_of(predictive)[[1]]
  families[[predictive$family]]$probabilities(
    lapply(functions_of(predictive), function(each) each$mean + each$draws[, chosen, drop = FALSE]),
    parameters_from(
      own,
      attr(own$draws, "from")[chosen],
      attr(own$draws, "scores")[, chosen, drop = FALSE]
    )
  )
}

# The classes' numbers, a column for each draw. The probabilities are held for a few draws at a
# time.
draw_classes <- function(predictive) {
  classes <- structure(functions_of(predictive)[[1]]$draws, from = NULL, scores = NULL)
  cells <- as.double(nrow(classes)) *
    (predictive$likelihood$classes %||% length(predictive$classes))
  check_memory(
    4 * cells,
    paste("Drawing classes at", counted(nrow(classes), "row")),
    "Draw at fewer rows"
  )
  all <- seq_len(if (cells > 0) ncol(classes) else 0)
  for (chosen in split(all, (all - 1) %/% max(cells_at_once %/% cells, 1))) {
    probabilities <- drawn_probabilities(predictive, chosen)
    uniform <- stats::runif(length(probabilities[[1]]))
    below <- 0
    drawn <- 1
    for (own in probabilities[-length(probabilities)]) {
      below <- below + own
      drawn <- drawn + (below < uniform)
    }
    classes[, chosen] <- drawn
  }
  classes
}
