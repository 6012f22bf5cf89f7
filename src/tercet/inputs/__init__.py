"""Text in, checked values out: tables, formulas, priors and hypotheses."""
