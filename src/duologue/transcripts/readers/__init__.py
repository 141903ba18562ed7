"""One reader per transcript layout. `transcripts.registry` lists them and states the interface."""
