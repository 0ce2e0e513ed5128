# Rows that a process cannot tell apart, which the core pools ahead of its solver.

# With more, pooling saves too little.
most_pools_for_row <- 0.8

# Each row's pool, or NULL to leave the rows as they are. Pooling weighs rows by their precision, so
# it needs some noise.
find_pools <- function(design, covariance, noise, rows, inputs = kernel_inputs(covariance, rows)) {
  if (is.null(covariance) || is_held_at_zero(noise)) {
    return(NULL)
  }
  pools_of <- function(values) core(core_pools, values, most_pools_for_row * rows$count)
  pools <- pools_of(inputs)
  if (is.null(pools) || length(design$linear$names) + length(noise$bases) == 0) {
    return(pools)
  }
  pools_of(cbind(pools + 0, column_matrix(linear_columns(design, rows)), noise_basis(noise, rows)))
}

is_pooled <- function(posterior) !is.null(posterior$within)
