"""Manifests, simulated lines and calls, and the trainers."""
