"""Skip-chains over the documents of files."""

import json
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from gmcrf.io import files


def stories(seed, count):
    """Documents in which only the first sentence tells what a name is, and the name itself does not."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        name = "".join(random.choice(list("bcdfgklm"), 5)).title()
        cue, kind = [("ask", "B-PER"), ("visit", "B-LOC")][random.integers(2)]
        yield [
            [("We", "O"), (cue, "O"), (name, kind), ("today", "O"), (".", "O")],
            [("They", "O"), ("all", "O"), ("just", "O"), ("like", "O"), (name, kind), (".", "O")],
        ]


def columns(documents):
    rows = (["".join(f"{word} {tag}\n" for word, tag in sentence) + "\n" for sentence in own] for own in documents)
    return "".join("-DOCSTART- O\n\n" + "".join(sentences) for sentences in rows)


def conllu(documents):
    def rows(sentence):
        return "".join(f"{i}\t{word}\t_\t{tag}\t_\t_\t0\t_\t_\t_\n" for i, (word, tag) in enumerate(sentence, 1)) + "\n"

    return "".join(f"# newdoc id = {n}\n" + "".join(map(rows, own)) for n, own in enumerate(documents))


FORMATS = {"txt": columns, "conllu": conllu}


@pytest.fixture(scope="module")
def trained():
    """The bytes of a skip-chain model, once a test has trained it."""
    return {}


@pytest.fixture
def run(run, trained):
    for suffix, write in FORMATS.items():
        Path(f"train.{suffix}").write_text(write(stories(0, 40)))
        Path(f"test.{suffix}").write_text(write(stories(1, 12)))
    Path("local.tpl").write_text("U0:%x[0,0]\nU1:%x[-1,0]\nB\n")
    if not trained:
        run("train train.txt -o skip.crf --structure skip")
        trained["model"] = Path("skip.crf").read_bytes()
    Path("skip.crf").write_bytes(trained["model"])
    return run


@pytest.mark.parametrize("suffix", FORMATS)
def test_skip_edges_carry_a_label_across_sentences(run, suffix):
    report = run.json(f"train train.{suffix} -o own.crf --structure skip --dev test.{suffix}")
    assert (report["dev"], report["exact"]) == (1, True)
    assert run.json(f"eval own.crf test.{suffix}")["f1"] == run.json(f"eval skip.crf test.{suffix}")["f1"] == 1
    assert "skip:" in run("inspect own.crf").stdout
    # The built-in features read the document too, so only local ones show what the edges do.
    run(f"train train.{suffix} -o chain.crf --template local.tpl")
    run(f"train train.{suffix} -o edges.crf --template local.tpl --structure skip")
    assert run.json(f"eval chain.crf test.{suffix}")["f1"] < 0.9 < run.json(f"eval edges.crf test.{suffix}")["f1"]


@pytest.mark.parametrize("objective", ["piecewise", "pseudolikelihood"])
def test_the_cheaper_objectives(run, objective):
    report = run.json(f"train train.txt -o own.crf --structure skip --objective {objective} --template local.tpl")
    assert report["params"]["objective"] == objective
    assert run.json("eval own.crf test.txt")["f1"] > 0.9  # which a chain cannot reach


VARIANTS = {
    "plain": lambda text: text,
    "CR LF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "CR CR LF": lambda text: text.replace("\n", "\r\r\n"),
    "no first marker": lambda text: text.split("\n", 1)[1],
    "tight": lambda text: text.replace("\n\n-DOCSTART- O\n\n", "\n-DOCSTART- O\n"),
    "indented": lambda text: text.replace("-DOCSTART-", "  -DOCSTART-").replace("\n\n#", "\n \t\n#"),
    "comments first": lambda text: text.replace("# newdoc", "# source = a\n# newdoc"),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("suffix", FORMATS)
def test_a_stream_is_cut_only_where_documents_start(run, suffix, variant, monkeypatch):
    path = Path(f"test.{suffix}")
    path.write_bytes(VARIANTS[variant](path.read_text()).encode())
    model = gmcrf.load("skip.crf")
    X, y = gmcrf.read(path, documents=True)
    assert [len(x) for x in X] == [11] * 12
    assert model.predict(X) == y

    whole = run(f"tag skip.crf {path} --confidence").stdout_bytes
    confidences = [float(line.split()[-1].split(b"=")[-1]) for line in whole.splitlines() if b"B-" in line]
    rows = (row for own in model.predict_marginals(X) for row in own)
    assert confidences == pytest.approx([max(row.values()) for row in rows if row["O"] < 0.5], abs=2e-6)
    for size in (7, 150):
        monkeypatch.setattr(files, "BLOCK_SIZE", size)
        assert run(f"tag skip.crf {path} --confidence").stdout_bytes == whole
        sizes = [len(chunk.inputs) for chunk in gmcrf.io.columns.corpus.chunks(path, model.layout_)]
        assert sum(sizes) == 12
        assert max(sizes) <= 2


@pytest.mark.parametrize("suffix", FORMATS)
def test_n_best_lists_rank_whole_documents(run, suffix):
    lines = run(f"tag skip.crf test.{suffix} --n-best 2").stdout.splitlines()
    assert [line.split()[3] for line in lines if line.startswith("# rank")] == ["1", "2"] * 12
    assert sum("They" in line for line in lines) == 24


def test_a_file_without_markers_is_one_document(run):
    Path("bare.txt").write_text(columns(stories(0, 5)).replace("-DOCSTART- O\n\n", ""))
    assert "says where its documents begin" in run("train bare.txt -o own.crf --structure skip").stderr
    assert run.json("eval skip.crf bare.txt")["f1"] == 1
    assert not run("tag skip.crf", stdin="").stdout


def test_a_model_fitted_on_documents_in_python(run):
    documents = list(stories(0, 40))
    X = [gmcrf.Document([word for word, _ in sentence] for sentence in own) for own in documents]
    y = [[tag for sentence in own for _, tag in sentence] for own in documents]
    gmcrf.tagger(structure="skip").fit(X, y).save("own.crf")
    assert run("tag own.crf test.txt --confidence").stdout == run("tag skip.crf test.txt --confidence").stdout


def test_documents_from_a_file_may_be_sliced_and_listed(run):
    X, y = gmcrf.read("test.txt", documents=True)
    assert X[1].offsets.tolist() == [0, 5, 11]
    model = gmcrf.load("skip.crf")
    assert model.predict(X[3:6]) == model.predict(list(X)[3:6]) == y[3:6]


RAW = "We ask Zorbl today. They all just like Zorbl.\nWe visit Zorbl today. They all just like Zorbl.\n"


def kinds(output):
    return [[span["label"] for span in json.loads(line)["spans"]] for line in output.splitlines()]


def test_a_raw_text_is_one_document(run):
    assert kinds(run("tag skip.crf --text", stdin=RAW).stdout) == [["PER", "PER"], ["LOC", "LOC"]]


def test_training_on_raw_texts(run):
    with open("train.jsonl", "w") as file:
        for document in stories(0, 40):
            text, spans = "", []
            for word, tag in (token for sentence in document for token in sentence):
                text += " " * (bool(text) and word != ".") + word
                spans += [{"start": len(text) - len(word), "end": len(text), "label": tag[2:]}] * (tag != "O")
            print(json.dumps({"text": text, "spans": spans}), file=file)
    run("train train.jsonl -o own.crf --structure skip")
    assert kinds(run("tag own.crf --text", stdin=RAW).stdout) == [["PER", "PER"], ["LOC", "LOC"]]
