# What was worked out for the last fit is kept for the next question, for as long as that fit lives.

cache_holder <- new.env(parent = emptyenv())

# An environment. A fit's design has one of its own, which goes when the fit does.
cache_of <- function(fit) {
  owner <- .subset2(fit, "design")$env
  cache <- core_weak_value(cache_holder$reference)
  if (!identical(cache$owner, owner)) {
    cache <- list2env(list(owner = owner, slots = list()), parent = emptyenv())
    cache_holder$reference <- core_weak_reference(owner, cache)
  }
  cache
}

# `value`, which is worked out only if it was not under that `name` for this same fit.
remembered_for <- function(fit, name, value) {
  cache <- cache_of(fit)
  key <- .subset(fit, sealed_fields)
  if (!identical(key, cache$answered)) {
    list2env(list(answered = key, entries = NULL), cache)
  }
  remembered(cache, name, value)
}

# `value`, which is worked out unless this fit and `key` are those of the last call.
remembered_last <- function(fit, key, value) {
  last <- core_weak_value(cache_holder$reference)$last
  if (!core_is_same(fit, last$fit) || !identical(key, last$key)) {
    last <- list(fit = fit, key = key, value = value)
    assign("last", last, cache_of(fit))
  }
  last$value
}

# As remembered_for(), for a `key` in any environment.
remembered <- function(memo, key, value) {
  for (entry in memo$entries) {
    if (identical(entry$key, key)) {
      return(entry$value)
    }
  }
  force(value)
  memo$entries <- c(memo$entries, list(list(key = key, value = value)))
  value
}

# `answer(models)` of the core's, which has a prediction for each model. What a series or a set of
# groups works out from all its rows is kept, so that the next targets need only the rows near them.
with_checkpoints <- function(fit, models, answer) {
  if (is.null(models[[1]]$posterior$kept)) {
    return(answer(models))
  }
  cache <- cache_of(fit)
  keys <- lapply(models, function(model) list(model$covariance$values, model$posterior))
  for (entry in cache$checkpoints) {
    for (k in which(vapply(keys, identical, NA, entry$key))) {
      models[[k]]$posterior$checkpoints <- entry$value
    }
  }
  answers <- answer(models)
  for (k in seq_along(answers)) {
    made <- answers[[k]]$checkpoints
    if (!is.null(made)) {
      entry <- list(key = keys[[k]], value = made, bytes = 8 * sum(lengths(made)))
      bytes <- sum(vapply(cache$checkpoints, `[[`, 0, "bytes"), entry$bytes)
      cache$checkpoints <- c(if (bytes <= most_cached_bytes) cache$checkpoints, list(entry))
      answers[[k]]$checkpoints <- NULL
    }
  }
  answers
}
