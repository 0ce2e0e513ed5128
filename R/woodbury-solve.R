#' Solve a system with a low-rank update
#'
#' Computes \eqn{(A + UCV)^{-1} b}{(A + U C V)^-1 b} without forming the sum, by the Woodbury
#' identity in the form
#' \deqn{A^{-1} b - A^{-1} U (I + C V A^{-1} U)^{-1} C V A^{-1} b,}{A^-1 b - A^-1 U (I + C V A^-1
#' U)^-1 C V A^-1 b,} which needs no inverse of \eqn{C}. The result is refined against its residual,
#' since the identity alone loses digits when \eqn{A} is small beside the update.
#'
#' @param A An n by n numeric matrix, or a numeric vector: its diagonal.
#' @param U,V Numeric matrices, n by k and k by n.
#' @param C A k by k numeric matrix, or a numeric vector: its diagonal.
#' @param b A numeric vector of length n, or a matrix with n rows.
#' @return A numeric vector or matrix, shaped like `b`.
#' @references Hager, W. W. (1989). Updating the inverse of a matrix. *SIAM Review*, 31(2),
#'   221--239.
#' @examples
#' U <- cbind(1:4, c(2, 0, 1, 1))
#' woodbury_solve(1:4, U, diag(2), b = 4:1)
#' solve(diag(1:4) + U %*% t(U), 4:1)
#' @export
# fmt: skip
woodbury_solve <- function(A, U, C, b, V = t(U)) { # nolint: object_name_linter.
  size <- NROW(b)
  rank <- NCOL(U)
  right <- sized_matrix(b, size, NCOL(b), "b")
  left <- sized_matrix(U, size, rank, "U")
  across <- sized_matrix(if (is.null(dim(V))) rbind(V) else V, rank, size, "V")
  base <- square_operator(A, size, "A")
  across <- square_operator(C, rank, "C")$times(across)
  solved_left <- base$solve(left)
  middle <- diag(1, rank) + multiply(across, solved_left)
  solve_once <- function(values) {
    first <- base$solve(values)
    first -
      multiply(
        solved_left,
        explain_errors(solve(middle, multiply(across, first)), "`A + U C V` must be invertible")
      )
  }
  solution <- solve_once(right)
  for (round in 1:2) {
    solution <- solution +
      solve_once(right - base$times(solution) - multiply(left, multiply(across, solution)))
  }
  if (is.matrix(b)) solution else c(solution)
}

sized_matrix <- function(value, rows, columns, name) {
  holds <- is_numbers(value) && NROW(value) == rows && NCOL(value) == columns
  check_rule(holds, value, name, paste("a finite", rows, "by", columns, "matrix"))
  matrix(as.double(value), rows, columns)
}

# Products with, and solves by, a matrix or the diagonal that a vector stands for.
square_operator <- function(value, size, name) {
  if (is.matrix(value)) {
    value <- sized_matrix(value, size, size, name)
    return(list(
      times = function(other) multiply(value, other),
      solve = function(other) explain_errors(solve(value, other), "`", name, "` must be invertible")
    ))
  }
  check_rule(
    is_numbers(value) && length(value) %in% c(1, size),
    value,
    name,
    paste("a matrix or a diagonal of size", size)
  )
  list(times = function(other) value * other, solve = function(other) {
    check_rule(all(value != 0), 0, name, "free of zeros on its diagonal")
    other / value
  })
}
