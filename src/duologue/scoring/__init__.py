"""Word and speaker scores as NIST counts them, their significance, and NIST's reports."""
