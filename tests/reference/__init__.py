"""Slow, obvious versions of the algorithms, written from their definitions."""
