# The likeliest Bernstein weights, by mixsqp. It prints its seconds and the mean log-likelihood.
args <- commandArgs(trailingOnly = TRUE)
n <- as.integer(args[2])
m <- as.integer(args[3])
x <- readBin(args[1], "double", n)
j <- seq_len(m)

fit <- function() {
  # One matrix product is several times as fast as dbeta.
  table <- exp(cbind(log(x), log1p(-x), 1) %*% rbind(j - 1, m - j, -lbeta(j, m + 1 - j)))
  list(table = table, weights = mixsqp::mixsqp(table, control = list(verbose = FALSE))$x)
}

invisible(loadNamespace("mixsqp"))
seconds <- system.time(result <- fit())[["elapsed"]]
cat(seconds, format(mean(log(result$table %*% result$weights)), digits = 15))
