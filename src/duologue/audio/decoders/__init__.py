"""One module per decoding library; `selection` chooses among them."""

import lazy_loader

# Loaded on first use: 16-bit PCM and G.711 need neither FFmpeg nor libsndfile.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
