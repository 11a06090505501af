"""A fitted CRF to a file's bytes, and back."""

import os
from typing import Any

import numpy as np

from gmcrf.graph.sequences import TokenLists
from gmcrf.graph.tokenizers import Tokenizer
from gmcrf.model import storage
from gmcrf.model.checking import check_description, check_sizes
from gmcrf.model.crf import CRF
from gmcrf.model.network import Network


def dumps(model: CRF, format: str) -> bytes:
    if format == "crfsuite":
        from gmcrf.model.foreign import crfsuite

        return crfsuite.dumps(model)
    if format != "gmcrf":
        raise ValueError(f'format must be "gmcrf" or "crfsuite", not {format!r}')
    # Without its times, the same fit on as many threads gives the same bytes.
    history = [{key: value for key, value in entry.items() if key != "seconds"} for entry in model.history_]
    saved = {
        "network": model.network_,
        "report": model.report_ | {"history": history},
        "layout": model.layout_,
        "tokenizer": model.tokenizer_,
        "task": model.task_,
        "has_templates": model.templates is not None,
    }
    return storage.dumps(saved)


def load(path: str | os.PathLike[str], functions: storage.Functions | None = None, *, encoding: str = "utf-8") -> CRF:
    """Open a saved model. `functions` gives back, by name, any functions of your own that it uses.

    It may also be a model of CRFsuite, CRF++ or Wapiti, trained on files in this `encoding`.
    """
    return storage.read(path, lambda data: loads(data, functions, encoding))


def loads(data: bytes, functions: storage.Functions | None = None, encoding: str = "utf-8") -> CRF:
    """`load` for a file's bytes."""
    if not data.startswith(b"PK"):
        from gmcrf.model import foreign

        if (imported := foreign.loads(data, encoding)) is not None:
            return imported

    def build(saved: dict[str, Any]) -> CRF:
        network = saved["network"]
        model = CRF(network.structure.templates if saved["has_templates"] else None, **saved["report"]["params"])
        model.network_, model.report_, model.layout_ = network, saved["report"], saved["layout"]
        if isinstance(trainer := saved["report"]["params"].get("trainer"), dict):
            from gmcrf.training.trainers import trainer_named

            model.trainer = trainer_named(**trainer)
        model.inference = network.structure.inference
        model.tokenizer_, model.task_ = saved["tokenizer"], saved["task"]
        model.tokenizer = model.tokenizer_.function and model.tokenizer_.function.call
        if not (network.weights < np.inf).all():
            raise ValueError("a weight is not finite")
        if model.layout_ is not None:
            model.layout_.check()
        check_sizes(network)
        check_description(network, model.report_)
        network.scored(TokenLists([]))  # the parts must fit together
        return model

    return storage.loads(data, functions or {}, build)


def holding(model: CRF, network: Network, origin: str, size: int) -> CRF:
    """The model, with a chain whose `size` weights were not trained here."""
    model.network_, model.tokenizer_, model.layout_, model.task_ = network, Tokenizer(for_corpus=True), None, None
    model.report_ = {"objective": 0.0, "iterations": 0, "stop": origin, "history": [], "params": {"pairs": model.pairs}}
    model.report_ |= {"weights": size, "active": len(network.weights), "engine": "chain", "exact": True}
    return model
