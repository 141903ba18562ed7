"""Values, errors and file primitives that every other package uses."""
