"""Text and HTML made from a result record. Nothing here computes a statistic."""
