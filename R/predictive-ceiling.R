# The prior limit on a function under a log link (see likelihood/ceiling.h in the core).

# The design, with the logarithm of the `largest` rate in these rows or in earlier ones.
with_largest_rate <- function(design, rows) {
  family <- families[[design_family(design)]]
  if (family$link == "log" && rows$count > 0 && !takes(design, "entry")) {
    rows <- active_rows(rows)
    values <- pmax(rows$values[[design$response]], 0)
    logs <- log(values + (family$is_discrete || all(values == 0)) / 2) - offset_of(design, rows)
    design$largest <- max(design[["largest"]], logs)
  }
  design
}

# For rows with that `offset`.
with_ceiling <- function(predictive, fit, offset) {
  largest <- fit$design[["largest"]]
  count <- NROW(predictive$draws %||% predictive$mean)
  predictive$largest <- if (!is.null(largest)) rep_len(largest + offset, count)
  predictive
}

# Draws beyond their ceiling are folded back under it, evenly in probability, so that each row has
# the distribution that is cut off there and a path stays continuous. `marginals()` gives the rows'
# `mean` and `variance`, without the offsets that are the predictive's mean.
under_ceiling <- function(predictive, marginals) {
  draws <- predictive$draws
  room <- predictive$largest - predictive$mean
  high <- which(draws > room + log(10))
  if (length(high) == 0) {
    return(predictive)
  }
  cells <- cbind(row(draws)[high], attr(draws, "from")[col(draws)[high]])
  at <- lapply(marginals()[c("mean", "variance")], function(values) as.matrix(values)[cells])
  sds <- sqrt(at$variance)
  beyond <- function(values) stats::pnorm(values, at$mean, sds, lower.tail = FALSE, log.p = TRUE)
  top <- pmax(at$mean, room[cells[, 1]])
  lost <- beyond(pmin(pmax(at$mean + log(1000), top + log(10)), top + log(100)))
  place <- exp(beyond(draws[high]) - lost)
  folded <- stats::qnorm(-pmin(place, 1) * expm1(lost), at$mean, sds)
  predictive$draws[high] <- ifelse(place < 1, folded, draws[high])
  predictive
}
