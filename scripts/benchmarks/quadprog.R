# The recipe of Thongjaem & Ghosh: pbeta for the design, quadprog for the weights.
args <- commandArgs(trailingOnly = TRUE)
samples <- as.integer(args[3])
n <- as.integer(args[4])
m <- as.integer(args[5])
data <- matrix(readBin(args[1], "double", samples * n), nrow = n)

j <- seq_len(m)
share <- seq_len(n) / n
weights <- n / ((share + 3 / (8 * n)) * (1 + 3 / (8 * n) - share))
roots <- sqrt(weights / sum(weights))
rows <- cbind(1, j / (m + 1), j * (j + 1) / ((m + 1) * (m + 2)), diag(m))
first <- rep(j, each = n)

fit <- function(x) {
  x <- sort(x)
  margin <- sd(x) / sqrt(n)
  low <- x[1] - margin
  width <- x[n] + margin - low
  design <- matrix(pbeta((x - low) / width, first, m + 1 - first), n) * roots
  targets <- c(1, -low / width, (1 + low^2) / width^2, rep(0, m))
  # quadprog refuses a singular matrix; this ridge moves S by less than 1e-6.
  gram <- crossprod(design) + diag(1e-11, m)
  tryCatch(
    quadprog::solve.QP(gram, crossprod(design, share * roots), rows, targets, meq = 3)$solution,
    error = function(error) rep(NaN, m)
  )
}

invisible(fit(data[, 1]))
seconds <- system.time(result <- apply(data, 2, fit))[["elapsed"]]
writeBin(as.vector(result), args[2])
cat(seconds)
