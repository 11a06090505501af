import pytest

pytest.importorskip("transformers")

from tests.encoders import save_encoder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("tiny"))
