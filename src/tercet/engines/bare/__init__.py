"""Engines for a bare log density, which is evaluated at many points at once."""
