"""Writing text as a new file, or as the files of a new folder."""

import codecs
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from gmcrf.errors import DataError
from gmcrf.io.compression import plain_name
from gmcrf.io.files import Output, check_encoding, name_of
from gmcrf.io.writing import replacing


def suffix_of(name: str) -> str:
    """The ending that tells a file's format, in lower case."""
    return os.path.splitext(plain_name(name))[1].lower()


def encode_pieces(pieces: Iterable[str], encoding: str, name: str) -> Iterator[bytes]:
    check_encoding(encoding)
    try:
        yield from codecs.iterencode(pieces, encoding)
    except UnicodeEncodeError as error:
        raise DataError(
            f"{name}: {error.object[error.start : error.end]!r:.20} cannot be written in {encoding}"
        ) from None


def write_pieces(pieces: Iterable[str], output: Output, encoding: str) -> None:
    """Write text to a binary file, or to a path, which is replaced in one step."""
    with replacing(output) if isinstance(output, str | os.PathLike) else nullcontext(output) as file:
        for data in encode_pieces(pieces, encoding, name_of(output)):
            file.write(data)
        file.flush()


def names_folder(output: Output) -> bool:
    """Whether an output is a folder, or ends in a slash."""
    return isinstance(output, str | os.PathLike) and (
        os.fspath(output).endswith(("/", os.sep)) or os.path.isdir(output)
    )


@contextmanager
def new_folder(output: Output) -> Iterator[Callable[[str, bytes], None]]:
    """Give a function that adds a file by its relative path. The folder must be new or empty, and fills at the end."""
    import tempfile

    if not isinstance(output, str | os.PathLike):
        raise DataError("this output is a folder of files, so it needs a name, as in -o corpus/")
    target = Path(output).resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise DataError(f"{os.fspath(output)}: this exists already; name a new folder, or remove this one first")
    if not target.parent.is_dir():
        raise DataError(f"{os.fspath(output)}: the folder {target.parent} does not exist")
    with tempfile.TemporaryDirectory(".tmp", ".gmcrf-", target.parent) as scratch:
        draft = Path(scratch, "folder")  # unlike the scratch folder, it has the usual permissions
        draft.mkdir()

        def add(name: str, data: bytes) -> None:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(data)

        yield add
        if target.exists():  # it may be the working folder, so it stays
            for path in list(draft.iterdir()):
                path.rename(target / path.name)
        else:
            draft.rename(target)


def write_folder(files: Iterable[tuple[str, str]], output: Output, encoding: str) -> None:
    """Write a new folder, from the name and the text of each file."""
    with new_folder(output) as add:
        for name, text in files:
            add(name, b"".join(encode_pieces([text], encoding, name_of(output))))


def numbered_names(count: int) -> Iterator[str]:
    """Names for so many texts, which sort in their order."""
    return (f"{number:0{len(str(count))}}.txt" for number in range(1, count + 1))
