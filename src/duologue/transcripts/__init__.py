"""Recognizer output: reading it and attributing its words to speakers. Loads no audio code."""

import lazy_loader

# Loaded on first use, so that a call without a transcript does not import the readers.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
