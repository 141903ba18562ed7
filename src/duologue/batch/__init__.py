"""Processing many calls: planning, resuming, and execution in process, in a pool or on Dask."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
