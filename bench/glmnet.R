# Usage: Rscript glmnet.R FILE ROWS ALPHA STANDARDIZE THRESHOLD LAMBDA...
# FILE holds [X y] as column-major doubles.
# Prints the median seconds, then the coefficients for each lambda on a line.
arguments <- commandArgs(trailingOnly = TRUE)
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
Z <- matrix(values, nrow = as.integer(arguments[2]))
X <- Z[, -ncol(Z)]
numbers <- as.numeric(arguments[-(1:2)])
suppressMessages(library(glmnet))

seconds <- c()
while (length(seconds) < 3 && sum(seconds) < 4) {
  start <- Sys.time()
  fit <- glmnet(
    X, Z[, ncol(Z)], alpha = numbers[1], standardize = numbers[2] == 1, thresh = numbers[3],
    lambda = numbers[-(1:3)], maxit = 1e8
  )
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
cat(median(seconds), "\n")
for (i in seq_along(fit$lambda)) cat(sprintf("%.17g", fit$beta[, i]), "\n")
