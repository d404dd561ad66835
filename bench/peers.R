# Usage: Rscript leaps.R FILE ROWS METHOD LARGEST, FILE holding [X y] as column-major doubles.
# Prints the median seconds, then one line per size: the RSS and the zero-based columns.
arguments <- commandArgs(trailingOnly = TRUE)
values <- readBin(arguments[1], "double", file.size(arguments[1]) / 8)
Z <- matrix(values, nrow = as.integer(arguments[2]))
X <- Z[, -ncol(Z)]
y <- Z[, ncol(Z)]
colnames(X) <- paste0("x", seq_len(ncol(X)))
largest <- as.integer(arguments[4])

seconds <- c()
while (length(seconds) < 3 || sum(seconds) < 1) {
  start <- Sys.time()
  fit <- leaps::regsubsets(X, y, nvmax = largest, method = arguments[3], really.big = TRUE)
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
}
cat(median(seconds), "\n")
found <- summary(fit)
for (size in seq_len(largest)) {
  cat(sprintf("%.17g", found$rss[size]), which(found$which[size, colnames(X)]) - 1, "\n")
}
