"""Audio decoding, resampling and encoding."""

import lazy_loader

# Loaded on first use: planning a batch needs file names only, not NumPy or a decoder.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
