"""A pretrained encoder as plain data, which a model file can hold and from which no code is run."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
import transformers

from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.features.word_pieces import WordPieces
from gmcrf.nn.emitters.network import seeded, torch_threads
from gmcrf.nn.pretrained.config import clean_config, settings_from

Tensors = dict[str, Array]

PADDED_TO = 8  # pieces; the libraries compile a kernel for each shape


@dataclass(eq=False, repr=False)
class Architecture:
    """All of an encoder but its weights."""

    name: str  # on the hub; or ./ and that of its folder, whose path is private
    config: str  # as the JSON of `transformers`
    pieces: WordPieces
    positions: int  # the most pieces that it reads at once, as a multiple of PADDED_TO

    @cached_property
    def settings(self) -> Any:
        return settings_from(json.loads(self.config))

    @property
    def depth(self) -> int:
        return self.settings.num_hidden_layers

    def build(self, depth: int | None = None) -> torch.nn.Module:
        """Make the network, with its lowest `depth` layers, and with weights that are yet to be filled."""
        from transformers.initialization import no_init_weights

        settings = settings_from(json.loads(self.config))
        settings.num_hidden_layers = self.depth if depth is None else max(depth, 1)
        for name in ("layer_types", "attention_window"):
            if isinstance(by_layer := getattr(settings, name, None), list):
                setattr(settings, name, by_layer[: settings.num_hidden_layers])
        for name in settings.to_dict().keys() & {"attention_dropout", "attention_probs_dropout_prob"}:
            setattr(settings, name, 0.0)  # with it, torch cannot use its fused attention on a CPU
        with _quiet(), no_init_weights(), seeded(0):
            network = _auto_class(settings).from_config(settings, dtype=torch.float32, trust_remote_code=False)
        return _without_pooler(network)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def load(name: str | os.PathLike[str]) -> tuple[Architecture, torch.nn.Module]:
    """Fetch an encoder from Hugging Face's hub or its cache, or from a folder."""
    path = os.fspath(name)
    try:
        with _quiet(), seeded(0):
            return _load(path)
    except Exception as error:  # the hub, the network and each kind of file have errors of their own
        raise DataError(f"{path}: {_explain(path, error)}") from None


def _load(path: str) -> tuple[Architecture, torch.nn.Module]:
    published = transformers.AutoConfig.from_pretrained(path, trust_remote_code=False)
    config = clean_config(json.loads(published.to_json_string(use_diff=False)))
    settings = settings_from(config)
    tokenizer = transformers.AutoTokenizer.from_pretrained(path, add_prefix_space=True, trust_remote_code=False)
    network, loading = _auto_class(settings).from_pretrained(
        path, config=settings, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
    )
    if missing := sorted(set(loading["missing_keys"]) & set(_without_pooler(network).state_dict())):
        raise DataError(f"its weights do not fit its architecture, and lack {missing[0]}")
    pieces = _pieces_of(tokenizer, settings.vocab_size)
    _check_states(network, pieces.unknown)
    limit = getattr(settings, "max_position_embeddings", -1)  # XLNet's -1 means none; RoBERTa's positions begin at 2
    positions = min(tokenizer.model_max_length, limit - 2 if limit > 0 else 512)
    name = f"./{os.path.basename(os.path.abspath(path))}" if os.path.isdir(path) else path
    return Architecture(name, json.dumps(config), pieces, int(positions) // PADDED_TO * PADDED_TO), network


def _pieces_of(tokenizer: Any, embeddings: int) -> WordPieces:
    """The tokeniser as plain data, if the encoder has an embedding for each piece of a word."""
    special = set(tokenizer.all_special_ids)
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(special) + 1:
        raise DataError("it has no tokeniser that can be saved; it needs a tokenizer.json")
    if max(set(tokenizer.get_vocab().values()) - special) >= embeddings:
        raise DataError(
            f"its tokeniser has {len(tokenizer):,} pieces, but it has only {embeddings:,} embeddings; "
            "after adding tokens, call resize_token_embeddings and save it again"
        )
    candidates = (tokenizer.unk_token_id, tokenizer.pad_token_id, 0)
    unknown = next(piece for piece in candidates if piece is not None and piece < embeddings)
    return WordPieces(tokenizer.backend_tokenizer.to_str(), unknown)


def _check_states(network: torch.nn.Module, piece: int) -> None:
    """Refuse a network that needs more than pieces, or that has fewer states than pieces in some layer."""
    ids = torch.full((1, PADDED_TO), piece)
    with torch_threads(1), torch.no_grad():
        states = network(input_ids=ids, attention_mask=torch.ones_like(ids), output_hidden_states=True).hidden_states
    if any(layer.shape[:2] != ids.shape for layer in states):
        raise DataError("its layers do not have a state for each piece of a word")


def tensors_of(network: torch.nn.Module) -> Tensors:
    """A network's weights in float16, which halves a file, unless a tensor has numbers too large for that."""
    arrays = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    return {
        name: array.astype(np.float16) if array.dtype.kind == "f" and np.abs(array).max(initial=0) < 6e4 else array
        for name, array in arrays.items()
    }


def fill(network: torch.nn.Module, tensors: Tensors) -> torch.nn.Module:
    """Give a network its weights. There may be others, of layers that it lacks."""
    for name, tensor in network.state_dict().items():
        if name not in tensors or tensors[name].shape != tensor.shape:
            raise DataError(f"the encoder's weights lack {name}; was it saved with another version of transformers?")
        tensor.copy_(torch.tensor(tensors[name]))
    return network


def _auto_class(settings: Any) -> Any:
    """Of a model that also has a decoder, such as T5, only the encoder is wanted."""
    has_encoder_class = type(settings) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING
    if settings.is_encoder_decoder and not has_encoder_class:
        raise ValueError(f"transformers cannot run the encoder of {settings.model_type} alone")
    return transformers.AutoModelForTextEncoding if has_encoder_class else transformers.AutoModel


def _without_pooler(network: Any) -> torch.nn.Module:
    """The pooler serves whole texts, and many checkpoints lack it."""
    if getattr(network, "pooler", None) is not None:
        network.pooler = None
    return network


def _explain(path: str, error: Exception) -> str:
    cause = " ".join(str(error).split())
    if isinstance(error, DataError):
        return cause
    if "trust_remote_code" in cause:
        return "this model needs code of its own, which gmcrf never runs; choose one that transformers itself has"
    if os.path.isdir(path):
        return f"this folder is not an encoder as save_pretrained writes it ({cause:.200})"
    if isinstance(error, OSError):
        return (
            "no such folder, and no such model could be had from Hugging Face; check the connection and the name, "
            "such as distilbert/distilbert-base-cased"
        )
    return f"this model cannot be used as an encoder ({cause:.200})"


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep back the library's bars, and its report that a language model's head is unused."""
    logging: Any = transformers.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
