"""Benchmark scores and error reports."""
