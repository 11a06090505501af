"""Other tools' model files."""

import itertools
import math
import random

import numpy as np
import pycrfsuite
import pytest

import gmcrf
from gmcrf import CRF, Chain, DataError, ModelFileError, Nodes
from gmcrf.model.loading import loads
from gmcrf.model.serialize.foreign import crfsuite
from gmcrf.templates import given, word
from tests.model.corpora import dicts, marginals, words

LABELS = ["P", "Qé"]
TEMPLATES = ["U0:%x[-1,0]", "U1:%x[0,0]/%x[0,1]", "B", "B1:%x[0,1]"]
KEYS = ["B", "B1:y", "U0:_B-1", "U0:é", "U1:a b/y"]
TOKENS = [("é", "x"), ("a b", "y"), ("é", "y")]


def weight(i):
    return round(math.sin(i + 1), 3)


def crfpp(factor=2):
    """The bases are not in the order of the keys."""
    bases = dict(zip(KEYS, [2, 10, 0, 6, 8]))
    blocks = [
        ["version: 100", f"cost-factor: {factor}", "maxid: 14", "xsize: 2"],
        LABELS,
        TEMPLATES,
        [f"{base} {key}" for key, base in bases.items()],
        [f"{weight(i):.16f}" for i in range(14)],
    ]
    return "\n".join("".join(f"{line}\n" for line in block) for block in blocks)


def crfpp_score(y):
    fired = [0 + y[0], 6 + y[1], 8 + y[1], *(base + 2 * y[t - 1] + y[t] for base in (2, 10) for t in (1, 2))]
    return 2 * sum(map(weight, fired))


def wapiti(patterns=("u:%X[-1,0]", "*:%x[0,1]", "b"), keys=("u:_x-1", "*:y", "b", "u:é"), head="#mdl#2#", tail="/1/0"):
    def strings(texts):
        return "".join(f"{len(text.encode())}:{text},\n" for text in texts)

    size = sum({"u": 2, "b": 4, "*": 6}[key[0]] for key in keys)
    weights = "".join(f"{i}={weight(i).hex()}\n" for i in range(1, size))
    return (
        f"{head}{size - 1}\n#rdr#{len(patterns)}{tail}\n{strings(patterns)}"
        f"#qrk#2\n{strings(LABELS)}#qrk#{len(keys)}\n{strings(keys)}{weights}"
    )


def wapiti_score(y):
    pairs = [base + 2 * y[t - 1] + y[t] for base in (4, 8) for t in (1, 2)]
    return sum(weight(i) for i in [y[0], 12 + y[1], 2 + y[1], 2 + y[2], *pairs] if i)


def enumerated(score):
    found = np.zeros((3, 2))
    for y in itertools.product(range(2), repeat=3):
        found[range(3), y] += math.exp(score(y))
    return found / found.sum(axis=1, keepdims=True)


TEXTS = {"crfpp": (crfpp(), crfpp_score), "wapiti": (wapiti(), wapiti_score)}
TEXTS["older wapiti"] = wapiti(head="#mdl#", tail="/1"), wapiti_score


@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n"], ids=["clean", "windows"]
)
def test_text_models(level, name, saved):
    text, score = TEXTS[name]
    model = loads(saved(text).encode())
    assert model.classes_ == LABELS
    for copy in (model, loads(model.to_bytes())):
        np.testing.assert_allclose(marginals(copy, [TOKENS]), enumerated(score), atol=1e-6)


def test_other_encodings():
    latin = wapiti().replace("3:Qé", "2:Qé").replace("4:u:é", "3:u:é")
    for text, score in ((crfpp(), crfpp_score), (latin, wapiti_score)):
        model = loads(text.encode("latin-1"), encoding="latin-1")
        np.testing.assert_allclose(marginals(model, [TOKENS]), enumerated(score), atol=1e-6)
        with pytest.raises(ModelFileError, match="--encoding"):
            loads(text.encode("latin-1"))
    with pytest.raises(ModelFileError, match="regular expression over the bytes"):
        loads(latin.replace("10:u:%X[-1,0]", '14:u:%m[-1,0,"."]').encode("latin-1"), encoding="latin-1")


@pytest.mark.parametrize(("tail", "name"), [("/0/0", "ua"), ("/0/1", "a")])
def test_wapiti_without_patterns(tail, name):
    model = loads(wapiti((), ["ua"], tail=tail).encode())
    assert model.predict_marginals_single([[name]])[0]["Qé"] == pytest.approx(1 / (1 + math.exp(-weight(1))))


@pytest.mark.parametrize("head", ["#mdl#0#", "#mdl#1#", "#mdl#2#"], ids=["maxent", "memm", "crf"])
@pytest.mark.parametrize("tail", ["/1/1", "/1"], ids=["recorded", "older"])
def test_wapiti_in_maxent_mode_reads_each_token_alone(head, tail):
    patterns = ["u:%x[0,0]", "u1:%x[-1,0]/%X[@-1,0]", '*:%t[2,0,"2$"]%x[@2,0]%x[@-3,0]', "u2:%x[@1,0]", "b"]
    keys = ["uu:A", "uu1:_x-1/b", "u*:true_x+1_x-2", "uu2:B", "ub"]
    model = loads(wapiti(patterns, keys, head, tail).encode())
    margins = [sum(weight(2 * key + 1) - (key and weight(2 * key)) for key in fired) for fired in ([0, 2], [1, 2, 3])]
    for copy in (model, loads(model.to_bytes())):
        np.testing.assert_allclose(marginals(copy, [["A", "B"]])[:, 1], 1 / (1 + np.exp(-np.array(margins))), atol=1e-6)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (wapiti(head="#mdl#1#"), "MEMM"),
        (wapiti().replace("#qrk#4", "#qrk#999999999999"), "it ends at line"),
        (wapiti().replace("13=", "14="), "line 26 should be the weight of an observation"),
        (wapiti().replace("13=", "12="), "given twice"),
        (wapiti().replace("3:*:y", "4:*:y"), "line 11 should be length:text,"),
        (wapiti().replace("%X[-1", "%Y[-1"), "line 3: cannot read"),
        (wapiti() + "0=1\n", "should end"),
        (crfpp().replace("maxid: 14", "maxid: 99999999999"), "it ends at line"),
        (crfpp().replace("10 B1", "11 B1"), "do not match"),
        (crfpp().replace("Qé\n", "P\n"), "repeated"),
        (crfpp().replace("U0:é", "U0:_B-1"), "the same"),
        (crfpp().replace(f"{weight(3):.16f}", "nan"), "not finite"),
        (crfpp().replace(f"{weight(3):.16f}", "0,5"), "line 23 should hold a weight"),
        (crfpp().replace("[-1,0]", "[-1,999999999]"), "past the limit"),
        (crfpp(factor="1e300"), "too large"),
        (crfpp().replace("100", "200", 1), "version 200"),
        ("d\0\0\0" + "\0" * 50, "crf_learn -t"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_faults_are_named(text, cause):
    with pytest.raises(ModelFileError, match=cause):
        loads(text.encode())


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    trainer, path = pycrfsuite.Trainer(verbose=False), tmp_path_factory.mktemp("peer") / "model"
    for x, labels in zip(*dicts(0)):
        trainer.append(x, labels)
    trainer.train(str(path))
    ours = CRF().fit(*dicts(0)).to_bytes("crfsuite")
    return {"crfsuite": path.read_bytes(), "export": ours, "crfpp": crfpp().encode(), "wapiti": wapiti().encode()}


@pytest.mark.parametrize("name", ["crfsuite", "export", "crfpp", "wapiti"])
def test_every_truncation_is_detected(files, name):
    size = len(files[name])
    for length in {*range(60), *range(size - 60, size), *random.Random(0).sample(range(size), 150)}:
        with pytest.raises(ModelFileError):
            loads(files[name][:length])


def flipped(data, count):
    """Most of a small CRFsuite file is empty hash tables, so the bytes are drawn from near those that are not 0."""
    rng = random.Random(0)
    places = [i for i in range(len(data)) if any(data[max(i - 3, 0) : i + 1])]
    for place in [*range(48), *rng.choices(places, k=count)]:
        damaged = bytearray(data)
        damaged[place] ^= 1 << rng.randrange(8)
        yield bytes(damaged)


@pytest.mark.parametrize("name", ["crfsuite", "crfpp", "wapiti"])
def test_a_flipped_bit_gives_an_error_or_a_model(files, name):
    opened = 0
    for data in flipped(files[name], 700):
        try:
            model = loads(data)
        except ModelFileError:
            continue
        opened += 1
        x = dicts(0)[0][0] if name == "crfsuite" else [token * 5 for token in TOKENS]
        np.testing.assert_allclose(marginals(model, [x]).sum(axis=1), 1, atol=1e-4)
        assert len(model.weights()) == model.report_["active"]
    assert 0 < opened < 700


def test_every_flipped_bit_in_an_export_is_detected(files):
    for data in flipped(files["export"], 700):
        with pytest.raises(ModelFileError):
            loads(data)


def test_string_tables_are_crfsuites_byte_for_byte(files):
    data = files["crfsuite"]
    header, attributes = crfsuite.header_in(data), crfsuite.contents_in(data).attributes
    assert data[header.off_attrs :].startswith(crfsuite.cqdb.table(attributes))


def their_marginals(data, X):
    tagger = pycrfsuite.Tagger()
    tagger.open_inmemory(data)
    return [[tagger.marginal(y, t) for y in tagger.labels()] for x in X for t in range(len(tagger.tag(x)))]


@pytest.mark.parametrize("params", [{}, {"c1": 0.5}, {"c1": 1e6}, {"pairs": "all"}, {"templates": Nodes(given)}])
def test_python_crfsuite_opens_an_export(params):
    X, y = dicts(0)
    X = [[token | {"n" * (i + t): token["w"]} for t, token in enumerate(x)] for i, x in enumerate(X)]  # every length
    model = CRF(**params).fit(X, y)
    np.testing.assert_allclose(their_marginals(model.to_bytes("crfsuite"), X), marginals(model, X), atol=1e-6)
    assert sorted(loads(model.to_bytes("crfsuite")).weights()) == sorted(model.weights())


def test_a_template_files_expansions_are_its_attributes(tmp_path):
    (tmp_path / "tpl").write_text("U:%x[0,0]\nB\nB\nB2\n")
    X, y = words(0)
    model = CRF(gmcrf.templates.read(tmp_path / "tpl")).fit(X, y)
    expanded = [[[f"U:{token}"] for token in x] for x in X]
    np.testing.assert_allclose(their_marginals(model.to_bytes("crfsuite"), expanded), marginals(model, X), atol=1e-6)


@pytest.mark.parametrize(
    ("params", "X", "y", "cause"),
    [
        ({"boundaries": True}, *dicts(0), "start and end"),
        ({"templates": [Nodes(given), Chain(order=2)]}, *dicts(0), "cliques other"),
        ({"templates": [Nodes(given), Chain(given)]}, *dicts(0), "depend on the input"),
        ({"templates": [Nodes(given), Chain(forbid=[("D", "D")])]}, *dicts(0), "forbidden"),
        ({"templates": [Nodes(word), Chain()]}, *words(0), "computed inside"),
        ({"scheme": "auto"}, [[["a"], ["b"]]], [["B-X", "I-X"]], "span scheme"),
        ({"scheme": "auto", "boundaries": True}, [[["a"], ["b"]]], [["B-X", "I-X"]], "start and end"),
        ({}, [[[1.0], [2.0]]], [["P", "Q"]], "vectors"),
        ({}, [[["a"], ["b"]]], [[0, 1]], "not strings"),
        ({}, [[["a\0"], ["b"]]], [["P", "Q"]], "NUL"),
    ],
)
def test_what_crfsuite_cannot_hold_is_refused(tmp_path, params, X, y, cause):
    with pytest.raises(DataError, match=cause):
        CRF(**params).fit(X, y).save(tmp_path / "model", "crfsuite")
    assert not list(tmp_path.iterdir())


def rows_of(path, encoding="utf-8"):
    blocks = path.read_text(encoding).strip().split("\n\n")
    return [[line.replace("\t", " ").split(" ") for line in block.split("\n") if "\t" in line] for block in blocks]


@pytest.mark.parametrize("name", ["chunking", "basenp", "seg", "JapaneseNE"])
def test_crfpps_own_answers(data, name):
    folder, encoding = data / "peers/crfpp" / name, "euc-jp" if name == "JapaneseNE" else "utf-8"
    model, rows = gmcrf.load(folder / "model.txt", encoding=encoding), rows_of(folder / "expected.txt", encoding)
    X = [[tuple(row[:-2]) for row in own] for own in rows]
    labels, chances = zip(*(row[-1].rsplit("/", 1) for own in rows for row in own))
    assert tuple(itertools.chain(*model.predict(X))) == labels
    found = marginals(model, X)[range(len(labels)), list(map(model.classes_.index, labels))]
    np.testing.assert_allclose(found, np.array(chances, float), atol=1e-5, rtol=0)
    lines = (folder / "expected.txt").read_text(encoding).splitlines()
    expected = [float(line[2:]) for line in lines if line[:2] == "# "]
    np.testing.assert_allclose(np.exp(model.log_likelihood(X, model.predict(X))), expected, atol=1e-5, rtol=0)


def test_wapitis_own_answers(data):
    model, rows = gmcrf.load(data / "peers/wapiti/model.wapiti"), rows_of(data / "peers/wapiti/expected.txt")
    assert model.predict([[tuple(row[:2]) for row in own] for own in rows]) == [[r[-1] for r in own] for own in rows]
    grobid = gmcrf.load(data / "peers/wapiti/grobid-date.wapiti")
    assert (len(grobid.classes_), grobid.report_["active"]) == (7, 332)
