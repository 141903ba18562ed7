"""`duologue sclite`: sclite's inputs, and its reports byte for byte."""
