"""Enrolled voices and speaker identification."""
