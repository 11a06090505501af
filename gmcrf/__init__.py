"""Conditional random fields on a general factor-graph core.

__init__.pyi lists the public names. Each is imported on first use, so that a command pays only for what it needs.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, _, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("nn", "plot")]  # those need extras


def __dir__() -> list[str]:
    return __all__
