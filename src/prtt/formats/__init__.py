"""Annotation and prediction files, one module per format."""
