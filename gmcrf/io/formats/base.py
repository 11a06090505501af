"""What a file format is: it recognises a file, reads it in chunks, and writes each back with predictions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from gmcrf._kernels import packing
from gmcrf.checks import check_value, one_of
from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.sequences import Column
from gmcrf.errors import DataError
from gmcrf.io.files import Output, Source, name_of

if TYPE_CHECKING:
    from gmcrf.io.columns.layout import Layout

Ranking = Sequence[tuple[Sequence[Any], float]]  # one sequence's best labellings, each with its probability
Examples = tuple[Sequence[Any], Sequence[Any]]  # X and y

_OF_SOME_FORMATS = ("inputs", "label", "labels", "unknown", "either", "tag_names")


class ReadOptions(NamedTuple):
    """How to read a file: the command's options, and what is known of the model that the file is for."""

    encoding: str = "utf-8"
    inputs: str | None = None
    label: str | None = None
    labels: Any = None  # "a,b", or from Python a list
    unknown: str | None = None
    either: str | None = None
    documents: bool = False  # whether a sequence is a whole document
    whole: bool = False  # whether a file of plain text is one text
    is_guess: bool = False  # whether nobody named the format
    classes: Sequence[str] = ()  # the model's labels; for texts, those of its spans
    layout: "Layout | None" = None  # the columns of the training file
    knows_any: Callable[[list[Any]], bool] | None = None  # whether the model has an attribute of these tokens
    reads_context: bool = False  # whether the model looks from a sentence into the rest of its document
    tag_names: str | Sequence[str] | None = None  # of numbered tags
    reports_unread: bool = False  # whether to warn of annotation that is not read, as a conversion must
    trust_columns: bool = False  # whether columns are taken as they are named, however odd they seem


class Prediction(NamedTuple):
    """The best labels of a chunk's tokens. Its fields hold them end to end, and its properties by sequence."""

    packed_labels: Column
    packed_confidence: Array | None
    offsets: Offsets

    @property
    def labels(self) -> list[list[Any]]:
        """The labels of each sequence."""
        return packing.take_nested(*self.packed_labels, self.offsets)

    @property
    def confidence(self) -> list[list[float]] | None:
        """The marginal probability of each of those, if the user has asked for it."""
        if self.packed_confidence is None:
            return None
        return [self.packed_confidence[begin:end].tolist() for begin, end in pairwise(self.offsets.tolist())]


class Chunk(NamedTuple):
    """A stretch of a file. Chunks are predicted on several threads, and written one at a time, in order."""

    inputs: Sequence[Any]
    """Whole sequences or texts, in the form of `X`. There may be none."""
    write: Callable[[Any], bytes]
    """Gives the stretch with a `Prediction` in it; or for texts, with a list of `gmcrf.Span` for each."""
    gold: Sequence[Any] | None = None
    """The file's own answers, in the form of `y`, if it has any."""
    write_n_best: Callable[[Sequence[Ranking]], bytes] | None = None
    """Gives the stretch with the result of `CRF.predict_n_best`, if the format has a place for that."""
    write_files: Callable[[Any], dict[str, bytes]] | None = None
    """As `write`, but by the path of each file, if the format is kept in folders."""
    write_chosen: Callable[[Mapping[int, Any]], bytes] | None = None
    """For `gmcrf select`: gives only the inputs at these places, with these labels or spans, and any header."""
    labelled: Callable[[], Sequence[int]] | None = None
    """For `gmcrf select`: gives the places of the inputs that somebody has annotated, if the format shows that."""
    write_chosen_files: Callable[[Mapping[int, Any]], dict[str, bytes]] | None = None
    """As `write_chosen`, but by the path of each file, if each input has files of its own."""


class Format(ABC):
    """A kind of file that `gmcrf train`, `tag` and `eval` read. A subclass needs `name` and `chunks`."""

    name: ClassVar[str]
    """What `--format` and messages call it."""
    holds: ClassVar[Literal["tokens", "attributes", "texts"]] = "tokens"
    """Its inputs: sequences of words or of rows of columns; sequences of feature dicts; or raw texts."""
    options: ClassVar[tuple[str, ...]] = ()
    """Which of `inputs`, `label`, `labels`, `unknown`, `either` and `tag_names` it reads. The others are refused."""
    suffixes: ClassVar[tuple[str, ...]] = ()
    """The endings of the file names that `gmcrf convert` takes to ask for this format, such as `".csv"`."""

    def __init_subclass__(cls) -> None:
        check_value(f"{cls.__name__}.holds", cls.holds, one_of(("tokens", "attributes", "texts")))

    def recognises(self, head: str, filename: str) -> bool:
        """Tell whether a file is of this format. By default none is, and the format must be named.

        Args:
            head: Up to 64 KB of the file's start, which may end within a line.
            filename: Its path, or a stream's name.
        """
        return False

    def check_options(self, source: Source, options: ReadOptions) -> None:
        """Refuse the options that this format does not read."""
        if refused := [name for name in _OF_SOME_FORMATS if name not in self.options and getattr(options, name)]:
            option = refused[0].replace("_", "-")
            raise DataError(f"{name_of(source)}: --{option} does not apply to this file, which is read as {self.name}")

    @abstractmethod
    def chunks(self, source: Source, options: ReadOptions) -> Iterator[Chunk]:
        """Read a file piece by piece, whether or not it has gold answers.

        Args:
            source: A path or a binary file, which may be a pipe.
            options: The encoding, and the format's own `options`.
        """

    def read(self, source: Source, options: ReadOptions) -> Examples:
        """Read a whole file that has gold answers. By default this joins its `chunks`.

        Returns:
            `X` and `y` for `CRF.fit`.
        """
        X: list[Any] = []
        y: list[Any] = []
        for chunk in self.chunks(source, options):
            if len(chunk.gold or ()) != len(chunk.inputs):
                raise DataError(f"{name_of(source)}: the file lacks gold answers, or --format {self.name} reads none")
            X += chunk.inputs
            y += chunk.gold or ()
        if not X:
            raise DataError(f"{name_of(source)}: the file has no tokens")
        return X, y

    def writes(self) -> bool:
        """Tell whether the format has a `write` of its own."""
        return type(self).write is not Format.write

    def write(self, X: Sequence[Any], y: Sequence[Any], output: Output, encoding: str = "utf-8") -> None:
        """Write a new file from which `read` gives `X` and `y` back. What the format cannot hold is a `DataError`.

        Args:
            X: Inputs of the kind that it `holds`.
            y: Labels, or for texts their (start, end, label) spans.
            output: A path, which is replaced in one step, or a binary file.
        """
        raise DataError(f"files of the format {self.name} are read and tagged, but none is written anew")
