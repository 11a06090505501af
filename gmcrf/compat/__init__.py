"""Stand-ins for other libraries' classes."""

import sys
from importlib import import_module


def substitute() -> None:
    """From now on, importing pycrfsuite or sklearn_crfsuite gives the stand-in. So do the names in their pickles."""
    import_module(f"{__name__}.sklearn_crfsuite")
    for name, module in list(sys.modules.items()):
        if name.startswith((f"{__name__}.pycrfsuite", f"{__name__}.sklearn_crfsuite")):
            sys.modules[name.removeprefix(f"{__name__}.")] = module
    sys.modules["pycrfsuite._pycrfsuite"] = sys.modules["pycrfsuite"]
    sys.modules["pycrfsuite._dumpparser"] = sys.modules["pycrfsuite.tagger"]
