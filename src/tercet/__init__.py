"""Frequentist, likelihood and Bayesian answers from one table and one formula."""

from tercet.errors import InputError, TercetWarning

__version__ = "0.1.0"
__all__ = ["InputError", "TercetWarning"]
