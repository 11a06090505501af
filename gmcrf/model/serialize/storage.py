"""The model file: a zip of numpy arrays and one JSON description, sealed by a checksum.

docs/model-file.md gives the format. Opening a file builds only the kinds of part that forms.KINDS lists.
"""

import hashlib
import io
import json
import os
import re
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gmcrf._kernels.strings import Strings, unpack
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.functions import Extension, Function
from gmcrf.errors import ModelFileError, OptionError
from gmcrf.io.compression import ending_of
from gmcrf.io.files import read_bytes
from gmcrf.io.npy import read_npy
from gmcrf.model.serialize.forms import KINDS, unknown_name
from gmcrf.structures.components import from_state

FORMAT = 1

_SEAL = re.compile(rb"\ngmcrf format (\d{4}) sha256 ([0-9a-f]{64})\n")
_SEAL_SIZE = 91
_DIGEST_SIZE = 65  # with its newline; the checksum covers all that comes before

Functions = Mapping[str, Any]  # functions, modules, engines and structures, by name


class Writer:
    """Turns values into JSON, setting aside arrays, parts and users' functions."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self.parts: list[dict[str, Any]] = []
        self.functions: set[str] = set()
        self._numbers: dict[int, int] = {}
        self._kind_of = {form.path: kind for kind, form in KINDS.items()}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, dict):
            return {"dict": {key: self.encode(item) for key, item in value.items()}}
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        if isinstance(value, np.ndarray):
            self.arrays[name := f"array{len(self.arrays)}"] = value
            return {"array": name}
        if isinstance(value, Strings):
            text, bounds = value.packed()
            lengths = np.diff(bounds)
            return {"strings": self.encode([text, lengths.astype(np.min_scalar_type(lengths.max(initial=0)))])}
        if isinstance(value, Function):
            self.functions.add(value.name)
            return {"function": value.name}
        kind = self._kind_of.get(f"{type(value).__module__}.{type(value).__name__}")
        if kind is None and isinstance(value, Extension):
            self.functions.add(value.name)
            return {"extension": value.name}
        if kind is None:
            raise TypeError(f"a model file cannot hold {value!r:.60}; labels must be strings, numbers or tuples")
        if id(value) not in self._numbers:
            form = KINDS[kind]
            settings = {key: self.encode(getattr(value, name)) for key, name in form.names.items()}
            self._numbers[id(value)] = len(self.parts)
            self.parts.append({"kind": kind, "version": form.version, "settings": settings})
        return {"part": self._numbers[id(value)]}


class Reader:
    """The inverse of Writer. A part refers only to parts before it."""

    def __init__(self, arrays: Mapping[str, Array], functions: Functions) -> None:
        self._arrays, self._functions = arrays, functions
        self._parts: list[Any] = []

    def add_part(self, kind: str, version: int, settings: dict[str, Any]) -> None:
        if kind not in KINDS:
            raise unknown_name("kind of part", kind)
        form, what = KINDS[kind], f"the part {kind!r}"
        values = form.read(what, version, {key: self.decode(item) for key, item in settings.items()})
        if len(values) != len(form.names):
            raise ValueError(f"{what} has too few settings")
        self._parts.append(from_state(form.cls, values))

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode(item) if isinstance(item, list | dict) else item for item in value]
            case {"part": number}:
                return self._parts[number]
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": entries}:
                return {key: self.decode(item) for key, item in entries.items()}
            case {"bytes": digits}:
                return bytes.fromhex(digits)
            case {"array": name}:
                return self._arrays[name]
            case {"strings": [text, lengths]}:
                return unpack(self.decode(text), offsets_from(self.decode(lengths)))
            case {"extension": name}:
                if not isinstance(extension := self._functions[name], Extension):
                    raise ModelFileError(f"{name!r} must be given as an engine or a structure, not {extension!r:.40}")
                return extension
            case {"function": name}:
                return Function.of(self._functions[name], name)
        return value


def dumps(model: Any) -> bytes:
    """Encode a value, and all the parts and arrays in it, as a sealed file."""
    writer = Writer()
    root = writer.encode(model)
    description = {"functions": sorted(writer.functions), "parts": writer.parts, "model": root}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.json"), json.dumps(description, separators=(",", ":")))
        for name, array in writer.arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    buffer.write(b"\ngmcrf format %04d sha256 " % FORMAT)
    buffer.write(hashlib.sha256(buffer.getbuffer()).hexdigest().encode() + b"\n")
    return buffer.getvalue()


def loads(data: bytes, functions: Functions, build: Callable[[Any], Any]) -> Any:
    """Check a file's seal, decode its root value, and return what `build` makes of that."""
    seal = _SEAL.fullmatch(data[-_SEAL_SIZE:])
    if seal is None:
        is_ours = data[30:40] == b"model.json"[: max(len(data) - 30, 0)] and data.startswith(b"PK")
        raise ModelFileError(
            "the model is truncated or damaged"
            if is_ours
            else "not a gmcrf model, nor one of CRFsuite, CRF++ or Wapiti"
        )
    if hashlib.sha256(memoryview(data)[:-_DIGEST_SIZE]).hexdigest().encode() != seal[2]:
        raise ModelFileError("the model is damaged: its checksum does not match")
    if int(seal[1]) > FORMAT:
        raise ModelFileError(f"the model has format {int(seal[1])}, which needs a newer gmcrf")
    if int(seal[1]) == 0:
        raise ModelFileError("the model is not valid: there is no format 0")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            is_stored = all(member.compress_type == zipfile.ZIP_STORED for member in members)
            if not is_stored or sum(member.file_size for member in members) > len(data):
                raise ValueError("it has a compressed member")
            description = json.loads(archive.read("model.json"))
            if missing := [name for name in description["functions"] if name not in functions]:
                wanted = ", ".join(f"{name!r}: ..." for name in missing)
                raise ModelFileError(
                    f"the model uses functions of your own; open it with gmcrf.load(path, functions={{{wanted}}})"
                )
            arrays = (member for member in members if member.filename.endswith(".npy"))
            reader = Reader({m.filename[:-4]: read_npy(archive.open(m), m.file_size) for m in arrays}, functions)
            for part in description["parts"]:
                reader.add_part(**part)
            return build(reader.decode(description["model"]))
    except (ModelFileError, ModuleNotFoundError, OptionError):  # the last two are no fault of the file
        raise
    except Exception as error:  # the checksum holds, so this file was written wrongly on purpose or by a fault
        raise ModelFileError(f"the model is not valid: {type(error).__name__}: {error!s:.200}") from error


def read(path: str | os.PathLike[str], parse: Callable[[bytes], Any]) -> Any:
    """Parse a file's bytes, and put its path in any `ModelFileError`."""
    try:
        data = Path(path).read_bytes()
        return parse(read_bytes(path) if ending_of(path) and not data.startswith(b"PK") else data)
    except ModelFileError as error:
        raise ModelFileError(f"{os.fspath(path)}: {error}") from error.__cause__
