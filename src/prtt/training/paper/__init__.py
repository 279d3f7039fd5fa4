"""Training the model with learned queries, as in sections 3.5 and 4.2."""
