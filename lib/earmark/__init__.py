"""Combine people's labels of music into scores, and learn from such labels to tag and search audio."""

import lazy_loader

# The public names are in __init__.pyi. They load on first use, since pandas, numba and scikit-learn take seconds.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
