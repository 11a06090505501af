"""Conditional random fields for torch. __init__.pyi lists the public names, which are imported on first use."""

from importlib.util import find_spec

import lazy_loader

if find_spec("torch") is None:
    raise ModuleNotFoundError("neural models need torch: pip install 'gmcrf[torch]'", name="torch")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
