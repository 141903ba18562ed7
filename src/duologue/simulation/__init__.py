"""Labeled telephone calls simulated from single-speaker speech."""
