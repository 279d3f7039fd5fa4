"""Labelled photos as training samples and batches."""
