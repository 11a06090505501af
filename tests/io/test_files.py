import pytest

from gmcrf.errors import DataError
from gmcrf.io.files import read_text


def test_read_text(tmp_path):
    path = tmp_path / "a"
    path.write_bytes("\ufeffé\r\nb\x85\rc".encode())
    assert read_text(path) == "é\nb\x85\nc"
    path.write_bytes(b"a\n\ncaf\xe9\n")
    assert read_text(path, "latin-1") == "a\n\ncafé\n"
    with pytest.raises(DataError, match=r"a, line 3: .*--encoding"):
        read_text(path)
