library(testthat)
library(woodbury)

test_check("woodbury")
