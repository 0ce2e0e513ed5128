# A sparse matrix as a latent variable model's data. Its rows have no `values`, but `sparse`: the
# matrix's own vectors, which the core centres and scales as it reads them.

is_sparse_matrix <- function(x) isS4(x) && inherits(x, "sparseMatrix")

has_sparse_cells <- function(columns) is.list(columns) && !is.null(columns[["starts"]])

sparse_rows <- function(x, name) {
  if (!inherits(x, "dgCMatrix")) {
    x <- methods::as(methods::as(methods::as(x, "CsparseMatrix"), "generalMatrix"), "dMatrix")
  }
  if (!is.finite(sum(x@x))) {
    column <- findInterval(which.min(is.finite(x@x)) - 1, x@p)
    abort(
      "Every cell of a sparse `",
      name,
      "` must be finite, but column `",
      (colnames(x) %||% seq_len(ncol(x)))[column],
      "` has one that is missing or infinite. For gaps, use `as.matrix()`."
    )
  }
  list(
    count = nrow(x),
    given = nrow(x),
    values = list(),
    sources = list(),
    names = usable_names(rownames(x)),
    sparse = list(rows = nrow(x), places = x@i, starts = x@p, values = x@x)
  )
}

# As read_latent(). One row of zeros stands in for the design's sake.
read_sparse_latent <- function(x, selection, settings) {
  check_rule(all(dim(x) > 0), x, "x", "a matrix with rows and columns")
  if (!is_plain_family(settings$family)) {
    return(read_latent(as_dense(x), NULL, selection, settings))
  }
  design <- read_latent(
    matrix(0, 1, ncol(x), dimnames = list(NULL, colnames(x))),
    NULL,
    list()
  )$design
  if (is.null(selection$subset)) {
    return(list(design = design, rows = sparse_rows(x, "x")))
  }
  index <- subset_index(selection$subset, list(count = nrow(x), names = rownames(x)))
  rows <- sparse_rows(x[index, , drop = FALSE], "x")
  rows[c("given", "index")] <- list(nrow(x), index)
  list(design = design, rows = rows)
}

replay_latent <- function(design, newdata) {
  variable <- design$variables[[gathered_label]]
  if (is_sparse_matrix(newdata) && !is.null(variable) && is.null(design$table)) {
    names <- usable_names(variable$names)
    return(sparse_rows(match_columns(newdata, names, variable$width, "newdata"), "newdata"))
  }
  replay_design(design, as_dense(newdata))
}

check_filled_size <- function(count, width) {
  check_memory(
    2 * as.double(count) * width,
    paste("Filling in a sparse matrix of", counted(count, "row")),
    "Use fewer rows or columns"
  )
}

as_dense <- function(x) {
  if (!isS4(x) || !inherits(x, "Matrix")) {
    return(x)
  }
  check_filled_size(nrow(x), ncol(x))
  as.matrix(x)
}

filled_columns <- function(columns) {
  if (!has_sparse_cells(columns)) {
    return(columns)
  }
  counts <- diff(columns$starts)
  check_filled_size(columns$rows, length(counts))
  values <- matrix(0, columns$rows, length(counts))
  values[cbind(columns$places + 1, rep(seq_along(counts), counts))] <- columns$values
  c(as_columns(values), columns[intersect(c("origin", "scale"), names(columns))])
}

sparse_product <- function(columns, vectors) {
  core(core_columns, c(columns, list(vectors = vectors)), "product")
}

# Under one noise, a complete row bears on its position only through its coordinates in the span of
# the `loadings`. These are those `values`, and the `loadings` that go with them.
fold_rows <- function(columns, loadings) {
  basis <- qr.Q(qr(loadings, LAPACK = TRUE))
  list(values = sparse_product(columns, basis), loadings = multiply(basis, loadings, TRUE))
}

# Each row's sum of squares.
sparse_row_squares <- function(columns) {
  raw <- columns[c("rows", "places", "starts", "values")]
  weights <- columns$scale^2
  c(
    sparse_product(replace(raw, "values", list(raw$values^2)), cbind(weights)) -
      sparse_product(raw, cbind(2 * weights * columns$origin)) +
      sum(weights * columns$origin^2)
  )
}
