"""The default method: a neural VAD and speaker embedder, clustering and HMM resegmentation."""
