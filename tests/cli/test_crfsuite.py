"""CRFsuite's data files, and other tools' models, on the command line."""

import random
import warnings
from pathlib import Path

import pytest
import sklearn_crfsuite

import gmcrf
from gmcrf import DataError, DataWarning
from gmcrf.data.weights import weight_of
from gmcrf.io import files
from gmcrf.io.crfsuite import recognises
from tests.model.corpora import dicts
from tests.model.test_foreign import TOKENS, crfpp, loads, wapiti

X, Y = dicts(0)
TEXT = "".join(
    "".join(f"{label}\tw\\:{token['w']}\tlength:{token['length']}\n" for token, label in zip(x, y)) + "\n"
    for x, y in zip(X, Y)
)


@pytest.fixture
def peer(run):
    Path("data").write_text(TEXT)
    return sklearn_crfsuite.CRF(model_filename="peer").fit(X, Y)


def read(tmp_path, text):
    (tmp_path / "data").write_bytes(text if isinstance(text, bytes) else text.encode())
    X, y = gmcrf.read_crfsuite(tmp_path / "data")
    return [[token.as_dict() for token in x] for x in X], y, list(map(weight_of, X))


def firsts(text):
    return [[line.split("\t")[0] for line in block.split("\n")] for block in text.strip().split("\n\n")]


def test_fields(tmp_path):
    text = "@weight:2.5\nA\\:1\ta b\tc\\:d:-2e-1\t\te\\\\:3\tf\\g\t#:\tc\\:d\nnmod:poss\n\n@:0.9\té\n"
    first = {"a b": 1, "c:d": 0.8, "e\\": 3, "f\\g": 1, "#": 1}
    assert read(tmp_path, text) == ([[first, {}], [{"é": 1}]], [["A:1", "nmod:poss"], ["@"]], [2.5, 1])


def test_values_that_are_no_numbers_are_read_as_crfsuite_reads_them(tmp_path):
    with pytest.warns(DataWarning, match="line 2: in 'w=http://a'"):
        assert read(tmp_path, "A\ta\nA\tw=http://a\tt=12:30pm\tb:info\n")[0][0][1] == {"w=http": 0, "t=12": 30, "b": 0}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\n" + text.replace("\n\n", "\n \t\n\n").rstrip(),
        lambda text: text.replace("\n", "\t\n"),
    ],
)
def test_files_as_people_save_them(tmp_path, monkeypatch, saved):
    expected = read(tmp_path, TEXT)
    monkeypatch.setattr(files, "BLOCK_SIZE", 97)
    assert read(tmp_path, saved(TEXT)) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("A\ta\n@size:2\n", "line 2: a declaration"),
        ("@weight:-1\nA\ta\n", "line 1: a declaration"),
        ("A\ta\nB\tb:nan\n", "line 2: 'b:nan': values must be finite"),
        ("A\ta\n\tb\n", "line 2: the line has no label"),
        ("A a b\nB c\n", "tabs divide"),
        ("\n \n", "no tokens"),
        (b"A\ta\nB\t\xe9\n", "line 2: .*--encoding"),
    ],
)
def test_faults(tmp_path, text, cause):
    with pytest.raises(DataError, match=cause):
        read(tmp_path, text)


def test_damaged_files_give_an_error_or_a_model(tmp_path):
    rng, clean = random.Random(0), ("@weight:2\n" + TEXT[:300]).encode()
    for _ in range(300):
        data = bytearray(clean[: rng.randrange(1, len(clean))])
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            try:
                X, y, weights = read(tmp_path, bytes(data))
            except DataError as error:
                assert "data" in str(error)
            else:
                assert (list(map(len, X)), len(weights)) == (list(map(len, y)), len(y))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TEXT, True),
        ("B-NP\tw[0]=He\tpos[0]=PRP\t__BOS__\nB-VP\tw[-1]=He\tw[0]=is\tpos[0]=VBZ\tpos[-1]=PRP\t__EOS__\n\n", True),
        ("He\tPRP\tB-NP\nis\tVBZ\tB-VP\n\n", False),
        ("his\tnmod:poss\nown\tnmod:poss\ncat\tnsubj:pass\n\n", False),
        ("He\tcap=1\tlen=2\tsuf=e\tB-NP\nis\tcap=0\tlen=2\tsuf=s\tB-VP\n\n", False),
        ("He\tCase=Nom\tNum=Sing\nIt\tCase=Nom\tNum=Sing\nus\tCase=Acc\tNum=Plur\n\n", False),
    ],
)
def test_recognising(text, expected):
    assert recognises(text) == expected


@pytest.mark.parametrize("option", ["", "--format crfsuite"])
def test_training_gives_crfsuites_model(run, peer, option):
    report = run.json(f"train data -o ours --dev data {option}")
    assert report["objective"] == pytest.approx(peer.training_log_.last_iteration["loss"], rel=1e-5)
    assert report["dev"] == run.json("eval ours data")["accuracy"] == pytest.approx(peer.score(X, Y))
    run("export ours -o exported")
    assert sklearn_crfsuite.CRF(model_filename="exported").predict(X).tolist() == peer.predict(X).tolist()


def test_weights_of_sequences(run):
    Path("data").write_text("@weight:3\n" + TEXT)
    expected = gmcrf.CRF().fit(X[:1] * 2 + X, Y[:1] * 2 + Y).objective_
    assert run.json("train data -o ours --format crfsuite")["objective"] == pytest.approx(expected, rel=1e-5)


def test_tagging(run, peer, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_SIZE", 200)
    tagged = run("tag peer data").stdout
    assert firsts(tagged) == peer.predict(X).tolist()
    bare = "\n".join(line[2:] for line in TEXT.split("\n"))
    assert "\n".join(line[2:] for line in tagged.split("\n")) == bare
    for text in (bare, bare.replace("w\\", "\tw\\"), bare.replace("w\\", "?\tw\\")):
        assert run("tag peer", text).stdout == tagged
    assert run("tag peer", TEXT.replace("\n", "\r\n")).stdout_bytes.decode() == tagged.replace("\n", "\r\n")
    assert run("tag peer --encoding utf-16", TEXT.encode("utf-16")).stdout_bytes.decode("utf-16") == tagged
    assert run("tag peer", "\n").stdout == "\n"


def test_confidence_and_n_best(run, peer):
    label, chance = firsts(run("tag peer data --confidence").stdout)[0][0].split(":")
    assert float(chance) == pytest.approx(peer.predict_marginals_single(X[0])[0][label], abs=2e-6)
    ranked = firsts(run("tag peer --n-best 2", TEXT.rstrip()).stdout)
    assert [labels[1:] for labels in ranked[::2]] == peer.predict(X).tolist()
    heading, *labels = ranked[-1]
    assert float(heading.removeprefix("@probability:")) == pytest.approx(peer.tagger_.probability(labels), abs=2e-6)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tag peer test.txt", "knows none"),
        ("eval peer bare", "no line starts with a label"),
        ("tag chunk.crf data --format crfsuite", "needs a model of attributes"),
        ("train data -o m --format crfsuite --template small.tpl", "--template needs words"),
        (
            "train data -o m --format crfsuite --label 0",
            "--label does not apply to this file, which is read as crfsuite",
        ),
        ("export chunk.crf -o m", "computed inside the model"),
        ("export peer -o peer", "overwrite"),
    ],
)
def test_mistakes(run, peer, line, cause):
    Path("bare").write_text("w\\:the\tlength:1\tD\n")
    assert cause in run.error(line)


@pytest.mark.parametrize("text", [crfpp(), wapiti()], ids=["crfpp", "wapiti"])
def test_models_of_crfpp_and_wapiti(run, text):
    Path("model").write_bytes(text.encode())
    labels = loads(text.encode()).predict_single(TOKENS)
    tagged = "".join("\t".join([*token, label]) + "\n" for token, label in zip(TOKENS, labels))
    run("export model -o ours --format gmcrf")
    for model in ("model", "ours"):
        assert run(f"tag {model}", "".join("\t".join(token) + "\n" for token in TOKENS)).stdout == tagged
        assert run.json(f"eval {model} -", tagged)["accuracy"] == 1
        assert run.json(f"inspect {model}")["labels"] == ["P", "Qé"]
        assert "imported from" in run(f"inspect {model}").stdout


@pytest.mark.parametrize("name", ["seg", "JapaneseNE"])
def test_crfpps_examples(run, data, name):
    folder, encoding = data / "peers/crfpp" / name, "euc-jp" if name == "JapaneseNE" else "utf-8"
    tagged = run(f"tag {folder}/model.txt {folder}/test.data --encoding {encoding}").stdout_bytes
    lines = (folder / "expected.txt").read_bytes().splitlines()
    expected = [line.rsplit(b"/", 1)[0].split() for line in lines if line and line[:2] != b"# "]
    assert [line.split() for line in tagged.splitlines() if line] == expected
