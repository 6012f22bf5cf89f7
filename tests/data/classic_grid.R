# Writes classic_grid.json: Rscript tests/data/classic_grid.R > tests/data/classic_grid.json
suppressMessages(library(BayesFactor))
set.seed(1)
found <- list()
add <- function(call, arguments, options, test, log_bf = NULL) {
  found[[length(found) + 1]] <<- list(
    call = call, arguments = arguments, options = options, p = test$p.value,
    estimate = unname(test$estimate), ci = as.vector(test$conf.int), log_bf = log_bf)
}
first <- function(factor) factor@bayesFactor$bf[1]
side <- function(alternative, low, null, high)
  switch(alternative, less = c(low, null), greater = c(null, high))
for (alt in c("two.sided", "less", "greater")) {
  usual <- list(alternative = sub(".", "-", alt, fixed = TRUE))
  for (n in c(8, 25)) {
    x <- round(rnorm(n), 6); y <- round(0.5 * x + rnorm(n), 6); z <- round(rnorm(n + 3), 6)
    xy <- list("x", "y", list(x = x, y = y))
    add("correlation", xy, usual, cor.test(x, y, alt),
        first(correlationBF(x, y, nullInterval = side(alt, -1, 0, 1))))
    add("correlation", xy, c(usual, method = "kendall"), cor.test(x, y, alt, "kendall"))
    add("correlation", xy, c(usual, method = "spearman", exact = n < 10),
        cor.test(x, y, alt, "spearman", exact = n < 10))
    groups <- list("y ~ g", list(y = c(y, z), g = rep(c("a", "b"), c(n, n + 3))))
    add("ranktest", groups, c(usual, mu = 0.2), wilcox.test(y, z, alt, mu = 0.2, conf.int = TRUE))
    add("ranktest", list("y ~ 1", list(y = y)), usual, wilcox.test(y, NULL, alt, conf.int = TRUE))
    for (correct in c(TRUE, FALSE)) {
      rough <- c(usual, exact = FALSE, correct = correct)
      add("correlation", list("x", "y", list(x = round(x), y = round(y))), c(rough, method = "kendall"),
          cor.test(round(x), round(y), alt, "kendall", exact = FALSE, continuity = correct))
      add("ranktest", list("round(y) ~ g", groups[[2]]), rough,
          wilcox.test(round(y), round(z), alt, exact = FALSE, correct = correct))
    }
  }
  for (k in list(c(0, 12), c(3, 20), c(9, 20), c(7, 7), c(333, 1000)))
    add("proportion", as.list(k), c(usual, null = 0.3), binom.test(k[1], k[2], 0.3, alt),
        first(proportionBF(k[1], k[2], 0.3, nullInterval = side(alt, 0, 0.3, 1))))
  for (cells in list(c(10, 3, 2, 9), c(0, 5, 6, 1), c(4, 0, 2, 7)))
    add("contingency", list(matrix(cells, 2)), c(usual, exact = TRUE),
        fisher.test(matrix(cells, 2), alternative = alt))
}
for (shape in list(c(2, 5), c(3, 3), c(4, 3), c(4, 4))) {
  counts <- matrix(rpois(prod(shape), 1.5) + diag(2, shape[1], shape[2]) + (1:shape[1] == 1), shape[1])
  for (sampling in c("rows", "columns", "joint"))
    add("contingency", list(counts), list(sampling = sampling, concentration = 2), fisher.test(counts),
        first(contingencyTableBF(counts, if (sampling == "joint") "jointMulti" else "indepMulti",
                                 if (sampling == "rows") "rows" else "cols", priorConcentration = 2)))
}
cat(jsonlite::toJSON(found, auto_unbox = TRUE, digits = 12, null = "null"), "\n", sep = "")
