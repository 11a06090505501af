import numpy as np
import pytest

from gmcrf import DataError
from gmcrf.data.arrays import offsets_from
from gmcrf.data.sequences import Column, Columns, TokenLists

WORDS = [[], list("abc"), ["a"], [], list("cb"), []]


def columns():
    words = Column(list("abc"), np.array([0, 1, 2, 0, 2, 1], np.int32))
    return Columns([words], offsets_from(map(len, WORDS)), "file", np.array([1, 2, 3, 5, 7, 8]))


@pytest.fixture(params=[lambda: TokenLists(WORDS), columns], ids=["lists", "columns"])
def batch(request):
    return request.param()


def test_it_behaves_as_a_list(batch):
    assert (list(batch), len(batch), batch.size) == (WORDS, 6, 6)
    assert batch[-2] == WORDS[-2]
    for chosen in (slice(1, 3), slice(None, None, -2), slice(4, 2), slice(3, 99)):
        assert list(batch[chosen]) == WORDS[chosen]
    with pytest.raises(IndexError):
        batch[6]


@pytest.mark.parametrize("tokens", [1, 2, 3, 5, 6])
def test_blocks_cover_every_sequence_once(batch, tokens):
    blocks = batch.blocks(tokens)
    assert [sequence for block in blocks for sequence in block] == WORDS
    assert max(block.size for block in blocks) < tokens + 3
    for block in blocks:
        assert list(block) == WORDS[block.first : block.first + len(block)]
        assert block.column(0).values() == block.tokens == batch.tokens[batch.tokens_of(block)]


def test_places_survive_slicing():
    assert TokenLists(WORDS)[2:][1:].place(1) == "sequence 4, token 1"
    assert columns()[2:][1:].place(1) == "file, line 8"


@pytest.mark.parametrize("key", [1, "name"])
def test_a_missing_column(batch, key):
    with pytest.raises(DataError, match=f"reads column {key!r}"):
        batch.column(key)
