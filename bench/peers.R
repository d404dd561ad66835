# Usage: Rscript peers.R FILE ROWS LARGEST PACKAGE SETTING
# FILE holds [X y] as column-major doubles. SETTING is leaps' method, or lmSubsets' pradius.
# Prints the median seconds, then one line per size: the RSS and the zero-based columns.
arguments <- commandArgs(trailingOnly = TRUE)
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
Z <- matrix(values, nrow = as.integer(arguments[2]))
X <- Z[, -ncol(Z)]
y <- Z[, ncol(Z)]
colnames(X) <- paste0("x", seq_len(ncol(X)))
largest <- as.integer(arguments[3])
library(arguments[4], character.only = TRUE)

if (arguments[4] == "leaps") {
  search <- function() regsubsets(X, y, nvmax = largest, method = arguments[5], really.big = TRUE)
  winners <- function(fit) summary(fit)[c("rss", "which")]
} else {
  radius <- as.integer(arguments[5])
  search <- function() lmSubsets_fit(cbind(one = 1, X), y, nmax = largest + 1, pradius = radius)
  winners <- function(fit) {
    rows <- which(!is.na(fit$submodel$RSS) & fit$submodel$SIZE > 1)
    list(rss = fit$submodel$RSS[rows], which = as.matrix(fit$subset[rows, ]))
  }
}

seconds <- c()
while (sum(seconds) < 0.1 || (length(seconds) < 3 && sum(seconds) < 2)) {
  start <- Sys.time()
  fit <- search()
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
cat(median(seconds), "\n")
found <- winners(fit)
for (size in seq_len(largest)) {
  cat(sprintf("%.17g", found$rss[size]), which(found$which[size, colnames(X)]) - 1, "\n")
}
