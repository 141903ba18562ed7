"""One module per text format, reader beside writer."""
