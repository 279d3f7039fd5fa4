"""Samples, losses, the loop and recipes."""
