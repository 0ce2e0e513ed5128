# The kernels that a formula may name. It is collated after their constructors.

kernel_arguments <- lapply(mget(ls(pattern = "^k_")), function(constructor) {
  setdiff(names(formals(constructor)), c("...", "inputs", "id", "x"))
})
