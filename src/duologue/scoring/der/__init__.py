"""Diarization error rate and related measures."""
