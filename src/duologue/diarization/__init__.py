"""Speaker diarization: the two methods, their common protocol and the model file."""
