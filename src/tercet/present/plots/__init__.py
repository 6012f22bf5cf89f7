"""Matplotlib figures of the records."""
