"""A sentence finds its document, however its corpus has been cut, shuffled or copied."""

import io
import pickle
from itertools import chain

import numpy as np
import pytest

import gmcrf
from gmcrf.data.sequences import TokenLists
from gmcrf.data.tokenizers import Tokenizer
from gmcrf.model.entities import tokenise

DOCUMENTS = [[["a"]], [["b", "c"]], [["d", "e"], ["f"], ["g", "h"]], [["i"]], [["j"], ["k", "l"]]]
DOCUMENT_OF = {word: list(chain(*document)) for document in DOCUMENTS for word in chain(*document)}


def read():
    parts = ["".join("".join(f"{word} X\n" for word in words) + "\n" for words in one) for one in DOCUMENTS]
    return gmcrf.read(io.BytesIO((parts[0] + "-DOCSTART- O\n\n".join(parts[1:])).encode()))[0]


def documents_seen(batch):
    corpus, documents, tokens = batch.context()
    words, owners = corpus.column(0).values(), documents.searchsorted(tokens, side="right") - 1
    assert [words[token] for token in tokens] == batch.column(0).values()
    return {words[token]: words[documents[d] : documents[d + 1]] for token, d in zip(tokens, owners)}


@pytest.mark.parametrize("copy", [lambda x: x, lambda x: pickle.loads(pickle.dumps(x)), TokenLists])
def test_every_part_sees_its_documents(copy):
    X = read()
    for begin in range(len(X)):
        for end in range(begin + 1, len(X) + 1):
            for part in X.part(begin, end), X.part(begin, len(X)).part(0, end - begin):
                assert documents_seen(copy(part)).items() <= DOCUMENT_OF.items()


def test_shuffled_sentences_keep_their_documents():
    X = read()
    assert documents_seen(X.take(np.random.default_rng(0).permutation(len(X)))) == DOCUMENT_OF


def test_a_changed_or_new_sentence_stands_alone():
    changed, kept = read()[2:4]
    changed[0] = "D"
    seen = documents_seen(TokenLists([changed, kept, ["z"]]))
    assert seen == {"D": ["D", "e"], "e": ["D", "e"], "f": DOCUMENT_OF["f"], "z": ["z"]}


def test_a_pickled_part_leaves_other_documents_behind():
    assert pickle.loads(pickle.dumps(read().part(3, 4)))._whole.size == 5


def test_the_document_of_a_raw_sentence_is_its_text():
    batch = tokenise(Tokenizer(), ["Go on. Stop now!", "", "Yes"]).cut(sentences=True, documents=False)
    assert documents_seen(batch.part(1, 2))["now"] == ["Go", "on", ".", "Stop", "now", "!"]
    assert documents_seen(batch)["Yes"] == ["Yes"]


def test_a_renumbered_part_keeps_its_documents():
    """A worker of a cluster numbers the parts that it holds anew."""
    part = pickle.loads(pickle.dumps(read().part(3, 7)))
    part.first = 100
    for batch in part, part.part(1, 3), TokenLists(part):
        assert documents_seen(batch).items() <= DOCUMENT_OF.items()
