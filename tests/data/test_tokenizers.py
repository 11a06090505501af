import random
import unicodedata

import pytest

import gmcrf
from gmcrf.data.tokenizers import Tokenizer

PIECES = [
    "a",
    "Zz",
    "é",
    "e\u0301",
    "7",
    ".",
    ",",
    "-",
    "'",
    " ",
    "\r\n",
    "\t",
    "\u00a0",
    "北京",
    "か\u3099",
    "😀",
    "\ud800",
]
PIECES += ["👩\u200d👧", "🇳🇴", "👍🏽", "हिन्दी", "\0", "\u0301"]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("It costs $1,000.50, or 3.", "It costs $ 1,000.50 , or 3 ."),
        ("the U.S. at 3pm", "the U.S . at 3 pm"),
        ("Cafe\u0301 हिन्दी 한국어", "Cafe\u0301 हिन्दी 한국어"),
        ("北京のiPhoneか\u3099", "北 京 の iPhone か\u3099"),
        ("ไก่ดี", "ไ ก่ ดี"),
        ("👩\u200d👩\u200d👧👍🏽🇳🇴🇸🇪❤\ufe0f", "👩\u200d👩\u200d👧 👍🏽 🇳🇴 🇸🇪 ❤\ufe0f"),
        ("\ufeffa\u00a0b\u200bc\r\n", "a b c"),
        ("", ""),
    ],
)
def test_tokens(text, tokens):
    assert [word for _, _, word in gmcrf.tokenize(text)] == tokens.split()


def test_a_corpus_has_coarser_tokens():
    text = "The U.S. team's well-known B52, 1996-08-22."
    starts, ends, *_ = Tokenizer(for_corpus=True).split([text])
    assert (
        " ".join(text[start:end] for start, end in zip(starts, ends))
        == "The U.S. team 's well-known B52 , 1996-08-22 ."
    )


@pytest.mark.parametrize("for_corpus", [False, True])
def test_tokens_tile_the_text_and_keep_their_marks(for_corpus):
    rng = random.Random(0)
    for _ in range(500):
        text = "".join(rng.choices(PIECES, k=rng.randrange(15)))
        starts, ends, *_ = Tokenizer(for_corpus=for_corpus).split([text])
        assert all(starts < ends) and all(ends[:-1] <= starts[1:])
        assert "".join(text[start:end] for start, end in zip(starts, ends)) == "".join(text.replace("\0", "").split())
        for end in ends[ends < len(text)]:
            assert not unicodedata.category(text[end]).startswith("M"), ascii(text)


@pytest.mark.parametrize(
    ("tokens", "message"),
    [(["ab", "x"], "'x', is not in"), ([(0, 9)], "token 0"), ([(0, 2), (1, 4)], "overlap"), ([3], "token 0")],
)
def test_bad_tokens_are_named(tokens, message):
    with pytest.raises(gmcrf.DataError, match=f"text 1.*{message}"):
        Tokenizer().split(["fine", gmcrf.Text("ab cd", tokens)])
