"""A curve's likelihood, with any group effects integrated out."""
