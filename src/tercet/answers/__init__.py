"""The three answers, and the record that holds them."""
