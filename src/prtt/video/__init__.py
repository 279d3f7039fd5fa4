"""Tracks and events."""
