"""Layers and tensor operations that every network here is built from."""
