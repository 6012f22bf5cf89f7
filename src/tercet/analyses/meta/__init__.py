"""Meta-analysis, and the effect sizes that it pools."""
