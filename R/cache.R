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
