import errno
import os

import pytest

from gmcrf.errors import DataError
from gmcrf.io.writing import check_not_input, check_writable, replacing, unused_name, write_atomically

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes, links and pipes")


@pytest.fixture(params=["O_TMPFILE", "portable"], autouse=True)
def way_of_drafting(request, monkeypatch):
    if request.param == "portable" and hasattr(os, "O_TMPFILE"):
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)  # which is all that an old kernel sees of it


@pytest.mark.parametrize(("name", "message"), [("no/a", "does not exist"), (".", "a folder"), ("b/", "a folder")])
def test_check_writable(tmp_path, name, message):
    with pytest.raises(DataError, match=message):
        check_writable(f"{tmp_path}/{name}")
    check_writable(tmp_path / "a")
    assert not os.listdir(tmp_path)


@posix
def test_modes_and_links(tmp_path):
    plain, path, link = tmp_path / "plain", tmp_path / "a", tmp_path / "link"
    plain.touch()
    write_atomically(path, b"old")
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o640)


@posix
def test_a_named_pipe_is_written_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(tmp_path / "pipe", b"data")
        assert reader.read() == b"data"


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failure_leaves_the_old_file_and_nothing_else(monkeypatch, tmp_path, step, error):
    def fail(*arguments):
        raise error

    (tmp_path / "a").write_bytes(b"old")
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(error)):
        write_atomically(tmp_path / "a", b"new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"old")]


@posix
def test_a_file_has_no_name_while_it_is_written(tmp_path):
    with replacing(tmp_path / "a") as file:
        file.write(b"private")
        file.flush()
        assert not os.listdir(tmp_path)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a", b"private")]


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="only root can give a file away")
def test_owner_and_group_are_kept(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"old")
    os.chown(path, 1234, 5678)
    write_atomically(path, b"new")
    assert (path.read_bytes(), path.stat().st_uid, path.stat().st_gid) == (b"new", 1234, 5678)


@posix
def test_a_file_is_replaced_even_if_its_owner_cannot_be_kept(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    path = tmp_path / "a"
    path.write_bytes(b"old")
    path.chmod(0o664)
    monkeypatch.setattr(os, "chown", refuse)
    write_atomically(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o664)


def test_a_read_only_file_stays(tmp_path):
    path = tmp_path / "a"
    path.write_bytes(b"old")
    path.chmod(0o444)
    with pytest.raises(DataError, match="read-only"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"


@posix
def test_a_folder_reaches_its_inputs_through_links(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    for path in (tmp_path / "linked", tmp_path / "other", folder / ".hidden"):
        path.touch()
    for name, target in {"link": tmp_path / "linked", "loop": folder, "another loop": folder}.items():
        (folder / name).symlink_to(target)
    with pytest.raises(DataError, match="overwrite an input"):
        check_not_input(tmp_path / "linked", folder)
    check_not_input(tmp_path / "other", folder)
    check_not_input(folder / ".hidden", folder)


def test_unused_name(tmp_path):
    for expected in ("m.late.crf", "m.late-2.crf", "m.late-3.crf"):
        assert unused_name(tmp_path / "m.crf", "late") == str(tmp_path / expected)
        (tmp_path / expected).touch()
