"""Finding identifiers in a call, and removing them from its words and its audio."""

import lazy_loader

# Loaded on first use, so that validating the options imports no detector.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
