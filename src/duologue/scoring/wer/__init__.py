"""Word error rate and related measures."""
