"""The BiLSTM emitter: word embeddings and a convolution over characters, read in both directions."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import torch
from torch import nn

from gmcrf.checks import COUNT, check_fields, integer, number
from gmcrf.features import fields as features
from gmcrf.features.fields import Conjunction, Field, flatten_features
from gmcrf.features.vectors import WordVectors
from gmcrf.nn.emitters.encoder import Encoder
from gmcrf.nn.emitters.inputs import Input, Letters, Spelling, Zeroed, check_input
from gmcrf.nn.emitters.network import has_bfloat16

LETTER_SIZE = 32
VECTOR_GAIN = 3.0  # on top of the vectors' own scale, which suits linear models
EMBEDDING_SCALE = 0.3
FILTER_BIAS = -0.7  # starts a filter's largest response in a word near 0


@dataclass(frozen=True, repr=False)
class BiLSTM(Encoder):
    """A feature of any template: scores each token, span or other clique from its whole sentence.

    Args:
        word: The field that holds the word.
        vectors: Pretrained WordVectors, or their path. They stay as they are, beside the learnt embeddings.
        columns: Further inputs: fields and conjunctions, which are embedded, and numbers, vectors or `given`.
        embedding: The length of a learnt word embedding; 0 for none.
        characters: Filters over the word's characters; 0 for none.
        hidden: Units in each direction of each of the `layers`.
        dropout: Of single numbers. `input_dropout` is of a token's whole vector, embedding or spelling.
    """

    word: Field = features.word
    _: KW_ONLY
    vectors: Any = None
    columns: Any = ()
    embedding: int = 100
    column_embedding: int = 32
    characters: int = 96
    hidden: int = 192
    layers: int = 1
    dropout: float = 0.5
    input_dropout: float = 0.1

    def suits_bfloat16(self, device: torch.device) -> bool:
        return device.type == "cpu" and has_bfloat16()

    def __post_init__(self) -> None:
        if not isinstance(self.word, Field):
            raise TypeError(f"word must be one field, not {self.word!r:.40}; the other settings go by name")
        check_fields(self, embedding=integer(0), column_embedding=COUNT, characters=integer(0), hidden=COUNT)
        check_fields(self, layers=COUNT, dropout=number(0, below=1), input_dropout=number(0, below=1))
        check_input(self.word)
        vars(self)["columns"] = tuple(map(check_input, flatten_features(self.columns)))
        if not isinstance(self.vectors, WordVectors | None):
            vars(self)["vectors"] = WordVectors.read(self.vectors)
        if not self.sources():
            raise ValueError("a BiLSTM needs embeddings, characters, vectors or columns")

    def _plan(self) -> list[tuple[Input, int]]:
        """Each source, and the length of what is learnt for it."""
        plan: list[tuple[Input, int]] = []
        if self.embedding:
            plan.append((self.word.lower().then(Zeroed()), self.embedding))
        if self.characters:
            plan += [(Spelling(self.word), self.characters), (self.word.shape(), self.column_embedding)]
        if self.vectors is not None:
            plan.append((self.word.vector(self.vectors), 0))
        return plan + [(source, self.column_embedding) for source in self.columns]

    def sources(self) -> tuple[Input, ...]:
        return tuple(source for source, _ in self._plan())

    def build(self, sizes: list[int]) -> nn.Module:
        readers: list[nn.Module] = []
        width = 0
        for (source, length), size in zip(self._plan(), sizes, strict=True):
            if isinstance(source, Spelling):
                readers.append(Characters(size, length))
            elif isinstance(source, Field | Conjunction):
                readers.append(_embedding(size, length))
            else:
                readers.append(Scaled(VECTOR_GAIN if getattr(source, "vectors", None) else 1))
                length = size
            width += length
        return Bidirectional(readers, width, self)

    def __repr__(self) -> str:
        changed = (field.name for field in fields(self) if getattr(self, field.name) != field.default)
        return f"BiLSTM({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"


def _embedding(count: int, length: int) -> nn.Module:
    embedding = nn.Embedding(count, length, sparse=True)
    embedding.weight.data *= EMBEDDING_SCALE
    return embedding


class Scaled(nn.Module):
    def __init__(self, gain: float) -> None:
        super().__init__()
        self.gain = gain

    def forward(self, vectors: torch.Tensor) -> torch.Tensor:
        return vectors * self.gain


class Characters(nn.Module):
    """Each filter's largest response within the word. All the words go through as one string, without padding."""

    def __init__(self, alphabet: int, filters: int) -> None:
        super().__init__()
        self.embedding, self.filters = nn.Embedding(alphabet, LETTER_SIZE), nn.Linear(3 * LETTER_SIZE, filters)
        nn.init.constant_(self.filters.bias, FILTER_BIAS)

    def forward(self, letters: Letters) -> torch.Tensor:
        windows, starts, words = letters
        with torch.autocast(words.device.type, enabled=False):  # oneDNN would plan anew for each number of letters
            responses = self.filters(_rows(self.embedding.weight, windows).flatten(1))
            places = torch.arange(len(windows), device=words.device)
            largest = nn.functional.embedding_bag(places, responses, starts, mode="max")
        return _rows(largest.tanh(), words)


class Bidirectional(nn.Module):
    """Each direction is an LSTM of its own, so that padding always comes last and touches no token.

    That lets torch use its fused kernel, which packed sequences do not.
    """

    def __init__(self, readers: list[nn.Module], width: int, settings: BiLSTM) -> None:
        super().__init__()
        self.readers, self.dropout, self.input_dropout = (
            nn.ModuleList(readers),
            settings.dropout,
            settings.input_dropout,
        )
        hidden = settings.hidden
        widths = [width] + [2 * hidden] * (settings.layers - 1)
        self.forwards, self.backwards = (nn.ModuleList(_lstm(size, hidden) for size in widths) for _ in range(2))

    def forward(self, *inputs: Any, lengths: torch.Tensor) -> torch.Tensor:
        parts = [reader(values).transpose(0, 1) for reader, values in zip(self.readers, inputs)]
        if self.training and self.input_dropout:
            keep = 1 - self.input_dropout
            parts = [part * ((torch.rand(*part.shape[:2], 1, device=part.device) < keep) / keep) for part in parts]
        x = torch.cat(parts, dim=2)  # (length, batch, width)
        if torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))
        steps, rows = torch.arange(len(x))[:, None], torch.arange(len(lengths))
        mirror = (torch.where(steps < lengths, lengths - 1 - steps, steps) * len(lengths) + rows).to(x.device)
        for forwards, backwards in zip(self.forwards, self.backwards):
            x = self._drop(x)
            behind = backwards(_rows(x.flatten(0, 1), mirror))[0]
            x = torch.cat([forwards(x)[0], _rows(behind.flatten(0, 1), mirror)], dim=2)
        return self._drop(x).transpose(0, 1)

    def _drop(self, x: torch.Tensor) -> torch.Tensor:
        """Dropout that draws a byte for each number. torch's own would take a sixth of a step on a CPU."""
        if not self.training or not (cut := min(round(256 * self.dropout), 255)):
            return x
        draws = torch.empty(-(-x.numel() // 8), dtype=torch.int64, device=x.device).random_(-(1 << 63), None)
        kept = draws.view(torch.uint8)[: x.numel()].view(x.shape).clamp_(cut - 1, cut).sub_(cut - 1)
        return x * kept.to(x.dtype).mul_(256 / (256 - cut))


def _lstm(width: int, hidden: int) -> nn.Module:
    lstm = nn.LSTM(width, hidden)
    with torch.no_grad():
        lstm.get_parameter("bias_ih_l0")[hidden : 2 * hidden] = 1  # the forget gate starts open
    return lstm


def _rows(matrix: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    """matrix[index], with a quicker gradient."""
    return matrix.index_select(0, index.ravel()).view(*index.shape, matrix.shape[1])
