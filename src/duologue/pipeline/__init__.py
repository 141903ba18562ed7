"""The pipeline from audio to a `Call`, for files and for live streams."""

import lazy_loader

# Loaded on first use, so that a plain call imports neither the recognizer nor the streaming code.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
