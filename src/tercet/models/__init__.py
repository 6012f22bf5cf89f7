"""What is assumed: design matrices, families and priors."""
