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

# The same for a `key` in any environment.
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
