"""The three answers for a written model."""
