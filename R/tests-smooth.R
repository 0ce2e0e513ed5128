# Score tests of smooth terms (Lin 1997). Under any prior for a term, its posterior at some points
# splits into directions whose scores are independent and, if the term is absent, standard normal.

# The points come from so many rows, and stand for the term if at most so many leave this share of
# its variance.
rows_for_test <- 300
most_test_points <- 150
most_unspanned <- 1e-3

# The kernel's `values` with the term as large as the noise, and no smoother than one that could
# turn a few times; its `points`; and the `root` of its prior there, with a column for each of the
# `inputs`. The fit's own values would not do, as a term that has collapsed has no direction left.
reference_prior <- function(working, term, inputs) {
  covariance <- working$model$covariance
  for (leaf in term_leaves(covariance, term)) {
    spans <- apply(inputs[, leaf$columns, drop = FALSE], 2, function(own) diff(range(own)))
    longest <- ifelse(leaf$is_level | leaf$type == "periodic", 1, 0.3 * spans * sqrt(length(spans)))
    for (k in which(c(FALSE, covariance$free)[1 + leaf$lengthscale] & spans > 0)) {
      position <- leaf$lengthscale[k]
      covariance$values[position] <- min(
        covariance$values[position],
        max(longest[leaf$lengthscale == position])
      )
    }
  }
  own <- replace(covariance, "products", list(term_products(covariance, term)))
  prior <- core(core_kernel_matrix, own, inputs, inputs)
  size <- mean(diag(prior))
  # It warns whenever it stops early, which is what it is here for.
  root <- suppressWarnings(chol(prior / size, pivot = TRUE, tol = 1e-6))
  count <- min(attr(root, "rank"), most_test_points)
  noise <- 1 / mean(1 / noise_variances(working$noise, working$rows))
  scales <- scale_positions(covariance, term)
  list(
    values = replace(covariance$values, scales, covariance$values[scales] * sqrt(noise / size)),
    points = attr(root, "pivot")[seq_len(count)],
    root = sqrt(noise) * root[seq_len(count), order(attr(root, "pivot")), drop = FALSE],
    is_spanned = count == attr(root, "rank") || root[count, count]^2 < most_unspanned
  )
}

test_inputs <- function(working) {
  kernel_inputs(working$model$covariance, sample_rows(working$rows, rows_for_test))
}

# The squared `scores` of the directions that the rows see, and their signal-to-noise `ratios`.
term_directions <- function(part, term, reference, inputs) {
  covariance <- part$model$covariance
  request <- products_request(
    part,
    inputs[reference$points, , drop = FALSE],
    covariance$product_term == term
  )
  at <- predict_in_core(part, request, "covariance", list(available = covariance$layout$labels))
  whiten <- function(values) {
    backsolve(reference$root[, reference$points, drop = FALSE], values, transpose = TRUE)
  }
  spectrum <- eigen(whiten(t(whiten(at$covariance))), symmetric = TRUE)
  left <- pmax(spectrum$values, 1e-12)
  seen <- left < 1 - 1e-3
  list(
    scores = (c(crossprod(spectrum$vectors, whiten(at$mean)))^2 / (left * (1 - left)))[seen],
    ratios = (1 / left - 1)[seen]
  )
}

# The smoothness is not known, so the scores are weighed as smooths of 1.5, 3, 6 and more degrees of
# freedom would weigh them, and the tests joined by Cauchy's rule (Liu and Xie 2020).
test_directions <- function(directions, df, den) {
  ratios <- directions$ratios
  if (length(ratios) == 0) {
    return(no_test(df, nothing_left))
  }
  sizes <- unique(pmin(1.5 * 2^(0:6), length(ratios) - 0.01))
  tests <- vapply(
    sizes,
    function(size) {
      weights_at <- function(shift) stats::plogis(log(ratios) + shift)
      weights <- weights_at(
        stats::uniroot(function(at) sum(weights_at(at)) - size, c(-60, 60))$root
      )
      # The chi-squared with the first three moments of the weighted sum.
      freedom <- sum(weights^2)^3 / sum(weights^3)^2
      excess <- sum(weights * (directions$scores - 1))
      ratio <- 1 + excess / sqrt(freedom * sum(weights^2))
      c(1 + excess / size, stats::pf(ratio, freedom, den, lower.tail = FALSE))
    },
    numeric(2)
  )
  joined <- sum(
    proportions(1 / sqrt(sizes)) * stats::qcauchy(pmin(tests[2, ], 0.99), lower.tail = FALSE)
  )
  f_test(
    tests[1, which.min(abs(log(sizes / max(df, 1))))],
    df,
    den,
    stats::pcauchy(joined, lower.tail = FALSE)
  )
}

# Names each pair of smooth terms in different inputs of which one could stand in for the other.
concurvity_notes <- function(working) {
  variables <- working$model$term_variables
  smooths <- which(!working$model$term_is_grouped)
  # With fewer rows, a dozen columns would explain much by chance.
  if (length(smooths) < 2 || working$rows$count < 50) {
    return(NULL)
  }
  inputs <- test_inputs(working)
  shapes <- lapply(smooths, function(term) {
    scale(t(utils::head(reference_prior(working, term, inputs)$root, 12)), scale = FALSE)
  })
  bases <- lapply(shapes, qr)
  explained <- function(own, other) {
    broad <- shapes[[own]][, seq_len(min(4, ncol(shapes[[own]]))), drop = FALSE]
    1 - sum(qr.resid(bases[[other]], broad)^2) / sum(broad^2)
  }
  unlist(utils::combn(length(smooths), 2, simplify = FALSE, function(pair) {
    is_apart <- !any(variables[[smooths[pair[1]]]] %in% variables[[smooths[pair[2]]]])
    share <- if (is_apart) max(explained(pair[1], pair[2]), explained(pair[2], pair[1]))
    if (isTRUE(share > 0.9)) {
      paste0(
        paste0("`", working$model$covariance$terms[smooths[pair]], "`", collapse = " and "),
        " can hardly be told apart: their concurvity is ",
        round(share, 2),
        ". Their sum is better known than either."
      )
    }
  }))
}
