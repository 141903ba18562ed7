"""Acoustic features and frame masks. Time is the first axis."""
