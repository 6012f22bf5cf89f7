"""The public analyses."""
