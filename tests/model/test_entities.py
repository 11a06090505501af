import itertools
import json
import pickle
import random

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.model_selection import cross_val_predict, cross_val_score

import gmcrf
from gmcrf.cli import commands
from gmcrf.data import texts as texts_module
from gmcrf.model import long_texts
from gmcrf.model.defaults import BuiltIn
from gmcrf.templates import Chain, Nodes, Segments, Skip, WordVectors, bias, gazetteer, word

NAMES = {"PER": ["Zoë", "Jose\u0301 Li", "李雷", "Ann"], "LOC": ["北京", "New\r\nYork", "Åre"]}
FILLERS = ["saw", "😀", "👩\u200d👧", "and", "\r\n", "の", "then,", "é"]


def corpus(seed, count=60):
    rng, texts, spans = random.Random(seed), [], []
    for _ in range(count):
        text, own = "", []
        for _ in range(rng.randrange(4)):
            text += " ".join(rng.choices(FILLERS, k=rng.randint(1, 3))) + " "
            label = rng.choice(list(NAMES))
            name = rng.choice(NAMES[label])
            own.append((len(text), len(text) + len(name), label))
            text += name + " "
        texts.append(text)
        spans.append(own)
    return texts, spans


@pytest.fixture(scope="module")
def model():
    return gmcrf.tagger().fit(*corpus(0))


def triples(found):
    return [[span[:3] for span in own] for own in found]


def test_offsets_give_the_text(model):
    texts, gold = corpus(1)
    assert triples(model.spans(texts)) == gold
    assert model.evaluate(texts, gold)["f1"] == 1
    rng = random.Random(2)
    noise = ["".join(rng.choices([*FILLERS, *NAMES["PER"], *NAMES["LOC"], " ", "\ud83d"], k=12)) for _ in range(300)]
    found = model.spans(noise)
    assert sum(map(len, found)) > 100
    for text, own in zip(noise, found):
        assert all(text[span.start : span.end] == span.text == span.text.strip() for span in own)
        assert triples([model.spans(text)]) == triples([own])


def test_no_texts_and_empty_texts(model):
    assert (model.spans([]), model.spans(""), model.spans(["", " \n"])) == ([], [], [[], []])
    with pytest.raises(gmcrf.DataError, match="text 1 is None"):
        model.spans(["a", None])


def lenient_spans(labels):
    """By conlleval's rule; a plain label is a run."""
    found = []
    for t, label in enumerate(labels):
        before = labels[t - 1] if t else "O"
        if label != "O" and before[-1] == label[-1] and label[0] not in "BS" and before[0] not in "ES":
            found[-1][1] = t + 1
        elif label != "O":
            found.append([t, t + 1, label[-1]])
    return [tuple(span) for span in found]


TAGGINGS = {
    "IOB2": "B-x I-x B-x O B-y I-y",
    "IOB1": "I-x I-x B-x O I-y I-y",
    "IOBES": "B-x I-x E-x S-x O S-y",
    "plain": "x x y O y x",
}


@pytest.mark.parametrize("scale", [1, 400], ids=["float32", "log space"])
@pytest.mark.parametrize("scheme", ["auto", "plain"])
@pytest.mark.parametrize("tagging", TAGGINGS)
def test_probabilities_sum_the_labellings_with_that_span(level, tagging, scheme, scale):
    rng = random.Random(3)
    X = [rng.choices("abc", k=6) for _ in range(4)]
    crf = gmcrf.CRF([Nodes(word), Chain(word)], scheme=scheme).fit(X, [TAGGINGS[tagging].split()] * 4)
    crf.fitted_.weights *= scale
    checked = 0
    for words in itertools.islice(itertools.product("abc", repeat=4), 0, None, 7):
        labellings = list(itertools.product(crf.classes_, repeat=4))
        mass = np.exp(crf.log_likelihood([words] * len(labellings), labellings))
        found = crf.spans(" ".join(words))
        extents = [(span.start // 2, span.end // 2 + 1, span.label) for span in found]
        assert extents == lenient_spans(crf.predict_single(words))
        for span, extent in zip(found, extents):
            exact = sum(p for labels, p in zip(labellings, mass) if extent in lenient_spans(labels))
            assert span.probability == pytest.approx(exact, abs=1e-5 * scale)
            checked += 1
    assert checked


def letters(token):
    return {"first": token[0], "length": len(token)}


@pytest.mark.parametrize(
    "features",
    [word, letters, gazetteer(["New York", "北京"]), word.vector(WordVectors(["Ann", "Åre"], np.eye(2)))],
    ids=["word", "function", "gazetteer", "vectors"],
)
def test_any_potential(features):
    texts, gold = corpus(0)
    crf = gmcrf.CRF([Nodes(word.lower(), features), Chain()], c2=0.01).fit(texts, gold)
    assert triples(crf.spans(texts)) == gold


def as_dicts(text):
    return [(start, end, {"word": token}) for start, end, token in gmcrf.tokenize(text)]


def test_a_tokenizer_of_feature_dicts_is_saved_by_name(tmp_path):
    texts, gold = corpus(0)
    gmcrf.CRF(tokenizer=as_dicts, c2=0.01).fit(texts, gold).save(tmp_path / "m")
    with pytest.raises(gmcrf.ModelFileError, match="as_dicts"):
        gmcrf.load(tmp_path / "m")
    assert triples(gmcrf.load(tmp_path / "m", functions={"as_dicts": as_dicts}).spans(texts)) == gold


def test_own_tokens_bound_the_spans(model):
    [span] = model.spans("saw Ann's", tokens=["saw", (4, 9, "Ann")])
    assert span[:4] == (4, 9, "PER", "Ann's")


def assert_same_in_windows(model, texts, monkeypatch, margin=20):
    whole = model.spans(texts)
    monkeypatch.setattr(texts_module, "LONGEST", 64)
    monkeypatch.setattr(long_texts, "MARGIN", margin)
    windowed = model.spans(texts)
    assert triples(windowed) == triples(whole) and any(whole)
    for ours, theirs in zip(windowed, whole):
        assert [span.probability for span in ours] == pytest.approx([span.probability for span in theirs], abs=2e-3)


@pytest.mark.parametrize("more", [[], [Skip()], [Segments()]], ids=["chain", "skip", "segments"])
def test_windows_give_the_spans_of_the_whole_text(more, monkeypatch):
    model = gmcrf.CRF([BuiltIn(), *more], c2=1, tol=1e-2).fit(*corpus(0))
    texts, _ = corpus(4, 100)
    assert_same_in_windows(
        model, ["", "saw Ann", " ".join(texts), "", "\n\n".join(texts[:70]), "saw 北京"], monkeypatch
    )


def test_a_span_may_be_longer_than_a_window(monkeypatch):
    model = gmcrf.tagger().fit(["a a b b b a a"] * 3, [[(4, 9, "B")]] * 3)
    assert_same_in_windows(model, ["a " * 50 + "b " * 200 + "a " * 50], monkeypatch, margin=8)


def test_no_span_is_lost_in_a_text_past_the_limit():
    text = "Contact: Dr. Ada Lind, of St. Olav and others "
    spans = [(9, 21, "P"), (26, 34, "L")]
    model = gmcrf.tagger().fit([text] * 5, [spans] * 5)
    gold = [(start + i * len(text), end + i * len(text), x) for i in range(3500) for start, end, x in spans]
    assert model.evaluate([text * 3500], [gold])["f1"] == 1


def test_a_model_of_sentences_gets_windows_too(monkeypatch):
    model = gmcrf.tagger().fit([["saw", "Ann", "Lee", "and", "."]] * 3, [["O", "B-P", "I-P", "O", "O"]] * 3)
    assert_same_in_windows(
        model, ["saw Ann Lee and. " * 9 + "saw Ann Lee and " * 99 + "\n\nsaw Ann Lee", ""], monkeypatch
    )


def test_what_is_not_answered_is_no_negative():
    texts, gold = corpus(0, 150)
    answers = [gmcrf.PartialSpans(spans[i % 3 :][:1]) for i, spans in enumerate(gold)]
    model = gmcrf.tagger().fit(texts, answers)
    assert model.evaluate(*corpus(1))["f1"] == 1
    scores = pickle.loads(pickle.dumps(model)).evaluate(texts, pickle.loads(pickle.dumps(answers)))
    assert scores["f1"] == 1 and scores["predicted"] == sum(map(len, answers))


def test_a_no_is_learnt_and_scored():
    texts = ["we saw Ann there", "we saw Bob there", "we saw Nothing there"]
    yes = gmcrf.PartialSpans([(7, 10, "P")])
    answers = [yes, yes, gmcrf.PartialSpans(rejected=[(7, 14, "P")])]
    without = gmcrf.tagger().fit(texts * 3, [yes, yes, gmcrf.PartialSpans()] * 3)
    assert [without.evaluate(texts, answers)[key] for key in ("correct", "predicted")] == [2, 3]
    assert triples(gmcrf.tagger().fit(texts * 3, answers * 3).spans(texts)) == [yes, yes, []]


def test_commands_on_yes_or_no_answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, spans = "Ada met Bo in Oslo", [(0, 3, "PER"), (8, 10, "PER"), (14, 18, "LOC")]
    rows = [{"text": text, "spans": [span], "answer": "accept", "_view_id": "ner"} for span in spans]
    (tmp_path / "all.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "one.jsonl").write_text(json.dumps(rows[0]))
    assert CliRunner().invoke(commands, "train all.jsonl -o m.crf").exit_code == 0
    assert triples(gmcrf.load("m.crf").spans([text])) == [spans]
    assert json.loads(CliRunner().invoke(commands, "eval m.crf one.jsonl --json").stdout)["f1"] == 1


def test_a_model_of_sentences_gets_sentences():
    crf = gmcrf.CRF([Nodes(word[-1], bias)], c2=0.01).fit([["Go", "there", "."]], [["FIRST", "O", "O"]])
    assert [span.text for span in crf.spans("Ask Dr. Who about it. Then leave\n\nnow")] == ["Ask", "Then", "now"]


def test_scikit_learn_and_pickle(model):
    texts, gold = corpus(0)
    assert triples(cross_val_predict(gmcrf.tagger(), texts, np.fromiter(gold, object), cv=3)) == gold
    assert cross_val_score(gmcrf.tagger(), texts, gold, cv=2).min() == 1
    assert pickle.loads(pickle.dumps(model)).spans(texts) == model.spans(texts)


def test_texts_need_spans():
    with pytest.raises(gmcrf.DataError, match="span"):
        gmcrf.tagger().fit(["a", "b"], ["X", "Y"])
    with pytest.raises(gmcrf.DataError, match="no text has a span"):
        gmcrf.tagger().fit(["a", "b"], [[], []])


def test_commands_from_an_export_and_back(tmp_path, monkeypatch):
    def run(line, stdin=None):
        result = CliRunner().invoke(commands, line.split(), input=stdin)
        assert result.exit_code == 0, result.output
        return [json.loads(line) for line in result.stdout.splitlines()]

    monkeypatch.chdir(tmp_path)
    texts, gold = corpus(0)
    records = [
        {"text": text, "answer": "accept", "spans": [dict(zip(("start", "end", "label"), span)) for span in own]}
        for text, own in zip(texts, gold)
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert run("train a.jsonl -o m --dev a.jsonl --json -q")[0]["dev"] == 1
    assert run("eval m a.jsonl --json")[0]["f1"] == 1
    assert list(run("eval m a.jsonl --json --labels PER")[0]["labels"]["PER"].values())[:4] == [1, 1, 1, 1]
    for line in ("tag m a.jsonl", "tag m a.jsonl --text"):
        assert [[(s["start"], s["end"], s["label"]) for s in record["spans"]] for record in run(line)] == gold

    lines = run("tag m --text", "\ufeff😀 saw Ann\r\n\r\nand 北京".encode())
    assert [[span["text"] for span in line["spans"]] for line in lines] == [["Ann"], [], ["北京"]]
    assert list(lines[0]["spans"][0].items())[:4] == [("start", 6), ("end", 9), ("label", "PER"), ("text", "Ann")]
    [whole] = run("tag m --text --whole", b"saw New\r\nYork and")
    assert whole["spans"][0]["text"] == "New\r\nYork"


@pytest.mark.parametrize(
    ("text", "firsts"),
    [("I saw Ada. Bob came.", "I Bob"), ('"Go home." Ada left', '" Ada'), ("彼は「行く。」と言う。次", "彼 次")],
)
def test_sentences_end_after_their_quotes(text, firsts):
    crf = gmcrf.CRF([Nodes(word[-1], bias)], c2=0.01).fit([["Go", "there", "."]], [["FIRST", "O", "O"]])
    assert [span.text for span in crf.spans([text, gmcrf.Text("a", ["a"])])[0]] == firsts.split()


def test_what_could_be_misread_is_refused(model, tmp_path):
    texts, gold = corpus(0)
    assert gmcrf.evaluate(gold, model.predict(texts))["f1"] == model.evaluate(texts, gold)["f1"]
    with pytest.raises(gmcrf.DataError, match="y_pred"):
        gmcrf.evaluate(gold, [["O"]] * len(gold))
    with pytest.raises(TypeError, match="one string"):
        model.spans("saw Ann", tokens="saw Ann")
    model.save(tmp_path / "m")
    assert "--text" in CliRunner().invoke(commands, ["tag", str(tmp_path / "m")], input="saw Ann\nsaw Zoë\n").stderr


def test_spans_stay_on_the_edges_of_words(model):
    assert model.spans("so Annabel saw Ann", tokens=["Ann"])[0].start == 15
    with pytest.warns(gmcrf.DataWarning, match="trimmed"):
        assert model.evaluate(["saw Ann\u200b and"], [[(4, 8, "PER")]])["f1"] == 1
    with pytest.warns(gmcrf.DataWarning, match="offsets were trusted"):
        model.evaluate(["Bob and Annabel"], [[{"start": 0, "end": 3, "label": "PER", "text": "Ann"}]])


def test_features_at_other_mentions():
    X = [["Ann", "ran", "to", "ANN", "and", "ann", "Ann"], ["so", "Ann", "left"]]
    crf = gmcrf.CRF([Nodes(word & word[1].at_mention(-1), word & word[-1].at_mention(1))])
    crf.fit(X, [list("ABABABA"), list("ABA")])
    assert {weight.feature.partition("=")[2] for weight in crf.weights()} == {"ANN|ran", "Ann|and", "Ann|to", "ANN|ann"}
