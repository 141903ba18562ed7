"""Who spoke when on a phone call, and speech scoring as NIST does it."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that scoring and --help never load NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
