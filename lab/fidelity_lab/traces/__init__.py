"""Reading users' traces, and finding out why two sets of metrics for one run differ."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
