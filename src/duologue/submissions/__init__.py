"""NIST's October 1989 Resource Management evaluation, from submission to table."""
