"""Writing a file in one step, so that a failure leaves the old one whole and no draft behind."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Literal

from gmcrf.errors import DataError
from gmcrf.io.compression import check_not_archive, packing, plain_name
from gmcrf.io.files import FilePath, Output, Source, Write

TAGGED_MARK = "user.gmcrf.tagged"  # an extended attribute, which holds the time when the file was written


def check_writable(path: FilePath) -> None:
    """Fail now, rather than after the work, if `write_atomically` could not write here."""
    name, target = os.fspath(path), os.path.realpath(path)
    folder = os.path.dirname(target)
    if os.path.isdir(target):
        raise DataError(f"{name}: this is a folder; give the name of a file")
    if name.endswith(("/", os.sep)):
        raise DataError(f"{name}: this names a folder; give the name of a file")
    check_not_archive(path, is_zip=True)  # it may be a model
    if not os.path.isdir(folder):
        raise DataError(f"{name}: the folder {folder} does not exist")
    if _is_device(path):
        return
    if not os.access(folder, os.W_OK | os.X_OK):
        raise DataError(f"{name}: the folder {folder} is not writable")
    # os.access alone would let root replace any file.
    if os.path.exists(target) and not (os.access(target, os.W_OK) and os.stat(target).st_mode & 0o222):
        raise DataError(f"{name}: the file is read-only; name another file, or make this one writable")


def check_not_input(path: FilePath, *sources: Source | None) -> None:
    """Refuse to write over one of the sources, or over a file in one that is a folder, under any name."""
    if not os.path.isfile(path):
        return
    target = os.stat(path)
    if any(os.path.samestat(target, status) for source in filter(None, sources) for status in _statuses(source)):
        raise DataError(f"{os.fspath(path)}: the output would overwrite an input; give it a file of its own")


def _statuses(source: Source, outer_folders: tuple[str, ...] = ()) -> Iterator[os.stat_result]:
    """The status of a file or stream, or of each visible file below a folder. Links are followed."""
    with suppress(OSError, AttributeError):  # no such file, or a stream in memory
        if not isinstance(source, str | os.PathLike):
            yield os.fstat(source.fileno())
        elif not os.path.isdir(source):
            yield os.stat(source)
        elif (folder := os.path.realpath(source)) not in outer_folders:
            for name in os.listdir(folder):
                if not name.startswith("."):
                    yield from _statuses(os.path.join(folder, name), (*outer_folders, folder))


def unused_name(path: FilePath, note: str) -> str:
    """A name beside `path` that no file has: m.NOTE.crf for m.crf, or else m.NOTE-2.crf, and so on."""
    stem = os.path.splitext(plain_name(path))[0]
    suffix = os.fspath(path).removeprefix(stem)
    name, number = f"{stem}.{note}{suffix}", 1
    while os.path.lexists(name):
        number += 1
        name = f"{stem}.{note}-{number}{suffix}"
    return name


@contextmanager
def writer(output: Output, source: Source) -> Iterator[Write]:
    """A function that writes the tagging of `source`. A stream gets each piece at once, and a path all at the end."""
    if isinstance(output, str | os.PathLike):
        check_not_input(output, source)
        with replacing(output) as file, writer(file, source) as write:
            yield write
        _mark_as_tagged(output)
        return

    def write_now(data: bytes) -> None:
        output.write(data)
        output.flush()

    yield write_now


def _mark_as_tagged(path: FilePath) -> None:
    if hasattr(os, "setxattr"):
        with suppress(OSError):
            os.setxattr(path, TAGGED_MARK, b"%d" % os.stat(path).st_mtime_ns)


def tagged_mark(path: FilePath) -> Literal["intact", "edited", "absent", "unsupported"]:
    """Whether `writer` wrote the file and it is unchanged since, if the file system can record that."""
    if not hasattr(os, "getxattr"):
        return "unsupported"
    try:
        return "intact" if os.getxattr(path, TAGGED_MARK) == b"%d" % os.stat(path).st_mtime_ns else "edited"
    except OSError as error:
        return "unsupported" if error.errno in (errno.ENOTSUP, errno.ENOSYS) else "absent"


def write_atomically(path: FilePath, data: bytes) -> None:
    with replacing(path, is_zip=data.startswith(b"PK\x03\x04")) as file:
        file.write(data)


@contextmanager
def replacing(path: FilePath, is_zip: bool = False) -> Iterator[IO[bytes]]:
    """A file to write, which is compressed if the name says so, and then replaces `path` in one step."""
    check_not_archive(path, is_zip)
    with replacing_as_is(path) as file, packing(file, path) as packed:
        yield packed


@contextmanager
def replacing_as_is(path: FilePath, sole_writer: bool = False) -> Iterator[IO[bytes]]:
    """A file to write, which then replaces `path` in one step and takes over its owner, group and mode.

    The file has no name until it is complete, so a killed process leaves nothing. It is then a draft for a moment.
    A `sole_writer` always drafts under one name, and so clears away the draft of a process killed in that moment.
    """
    check_writable(path)
    if _is_device(path):  # renaming would replace the device or pipe itself
        with open(path, "wb") as device:
            yield device
        return
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    draft = os.path.join(folder, f".gmcrf-{name[-100:] if sole_writer else os.urandom(8).hex()}.tmp")
    old = os.stat(target) if os.path.exists(target) else None
    mode = 0o666 if old is None else 0o600  # private until it has the old file's permissions
    try:
        with _nameless_file(folder, mode) as file:
            yield file
            with suppress(FileNotFoundError):
                os.unlink(draft)
            _give_name(file, draft, mode)
        if old is not None:
            _set_permissions(draft, old)
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError) and error.errno and error.filename in (None, draft):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


def _nameless_file(folder: str, mode: int) -> IO[bytes]:
    if hasattr(os, "O_TMPFILE"):
        with suppress(OSError):  # not every file system has it
            return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, mode), "w+b")
    import tempfile

    return tempfile.TemporaryFile(dir=folder)


def _give_name(file: IO[bytes], name: str, mode: int) -> None:
    """Link a nameless file into its folder, or copy it there on a system that cannot."""
    _flush_to_disk(file)
    with suppress(OSError, NotImplementedError):
        # An absolute path ignores src_dir_fd, but before Python 3.13 the link in /proc is followed only with one.
        os.link(f"/proc/self/fd/{file.fileno()}", name, src_dir_fd=file.fileno())
        return
    import shutil

    file.seek(0)
    with open(name, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as copy:
        shutil.copyfileobj(file, copy)
        _flush_to_disk(copy)


def _flush_to_disk(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def _set_permissions(path: str, old: os.stat_result) -> None:
    """Give a file the old one's group, mode and owner, each as far as this user may."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(path, -1, old.st_gid)
        with suppress(OSError):
            os.chown(path, old.st_uid, -1)
    with suppress(PermissionError):  # some file systems have no modes
        os.chmod(path, stat.S_IMODE(old.st_mode))


def _is_device(path: FilePath) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)
