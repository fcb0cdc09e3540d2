"""What a task is, and what all tasks share: schedules, lockstep copies and the ceiling."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
