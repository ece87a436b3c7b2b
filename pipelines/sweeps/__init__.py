"""`sweep`: many runs, and the best settings among them."""
