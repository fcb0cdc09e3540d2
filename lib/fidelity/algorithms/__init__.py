"""One PPO, and the three algorithms that extend it. Each formula is a small function."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
