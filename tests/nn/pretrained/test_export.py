"""Taggers with a pretrained encoder as ONNX files. An export takes seconds, so there are only two."""

import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("onnxruntime")
pytest.importorskip("onnxscript")

import gmcrf
from gmcrf.nn import FineTuning, onnx_inputs
from gmcrf.nn.onnx.tagger import notice
from gmcrf.nn.pretrained.encoding import Predictor
from gmcrf.templates import Chain
from tests.cli.conftest import SAMPLE, Command
from tests.nn.exported import assert_same, open_session

X, y = (list(part[:6]) for part in gmcrf.read(SAMPLE / "train.txt", inputs=0))
WORDS = ["the", "JAPAN", "US", "ab" * 40, "[SEP]", "\u200b", "é", "beat", "a", "(x)"]
ROUNDING = 2e-3  # a frozen encoder's vectors are float16


@pytest.fixture
def run(tiny, tmp_path, monkeypatch):
    """The folder `encoder` has one layer, which is the quickest to export."""
    monkeypatch.chdir(tmp_path)
    config = Path(shutil.copytree(tiny, "encoder"), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": 1}))
    Path("train.txt").write_text("\n".join("".join(map("{} {}\n".format, *pair)) for pair in zip(X, y)))
    monkeypatch.setenv("GMCRF_PRECISION", "float32")
    return Command()


def run_manual(block):
    page = (SAMPLE.parents[1] / "docs/shipping.md").read_text(encoding="utf-8")
    names = {}
    exec(re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[block], names)
    return names


def random_sentences(count, longest):
    random = np.random.default_rng(count)
    return [random.choice(WORDS, random.integers(1, longest)).tolist() for _ in range(count)]


def test_a_frozen_encoder_reads_as_in_gmcrf_and_is_given_its_other_features(run, capfd, monkeypatch, tmp_path):
    run("train train.txt --emitter ./encoder -o ner.crf --threads 1")
    capfd.readouterr()
    result = run("export ner.crf -o ner.onnx")
    [line] = result.stderr.splitlines()
    assert "feature_scores" in line and "--fine-tune" in line and not result.stdout and not any(capfd.readouterr())
    data, model = Path("ner.onnx").read_bytes(), gmcrf.load("ner.crf")
    assert b".py" not in data and bytes(tmp_path) not in data
    session = open_session(data)

    assert assert_same(session, model, X, ROUNDING) == model.predict(X)
    text = "".join("-DOCSTART- O\n\n" * (n % 9 == 0) + " O\n".join([*words, "\n"]) for n, words in enumerate(X * 4))
    in_documents = gmcrf.read(io.BytesIO(text.encode()))[0]
    chosen = [in_documents[n] for n in (20, 3, 3, 8)] + [[], ["alone"]]
    assert assert_same(session, model, chosen, ROUNDING) == model.predict(chosen)
    long, document = random_sentences(9, 90), gmcrf.Document(random_sentences(7, 9))
    for sentences in (in_documents, in_documents[5:11], long, [document], ["A cat. It sat.", ""], [[""]], [[]], []):
        assert_same(session, model, sentences, ROUNDING)

    assert run_manual(1)["paths"].shape == (2, 2)
    monkeypatch.delattr(Predictor, "encode")
    inputs = onnx_inputs(model, [["never", "encoded"]])
    del inputs["feature_scores"]
    with pytest.raises(ValueError, match="feature_scores"):
        session.run(None, inputs)


@pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")
def test_a_fine_tuned_encoder_needs_only_its_tokeniser(run):
    trainer = FineTuning(rate=1e-2, head_rate=0.3, bfloat16=False)
    model = gmcrf.tagger(emitter="./encoder", fine_tune=True, trainer=trainer, max_iter=1, n_jobs=1).fit(X, y)
    model.fitted_ = replace(model.fitted_, temperature=2.0)
    model.save("ner.onnx")
    names, sentences = run_manual(0), [*X, WORDS, ["\u200b"], [], *random_sentences(3, 90)]
    assert list(map(names["tag"], sentences)) == model.predict(sentences)
    assert len({label for labels in model.predict(sentences) for label in labels}) > 2

    tokenizer, session = names["tokenizer"], names["session"]
    tokenizer.enable_padding(direction="left")
    texts = tokenizer.encode_batch([list(map(names["respell"], words)) for words in sentences], is_pretokenized=True)
    inputs = {
        "input_ids": [text.ids for text in texts],
        "attention_mask": [text.attention_mask for text in texts],
        "word_ids": [[-1 if number is None else number for number in text.word_ids] for text in texts],
        "sentences": [[row, 0, len(words)] for row, words in enumerate(sentences)],
    }
    np.testing.assert_array_equal(session.run(None, inputs)[1], session.run(None, onnx_inputs(model, sentences))[1])
    assert_same(session, model, sentences, 1e-4)


def test_a_frozen_encoder_trains_without_other_features(run):
    Path("chain.tpl").write_text("B\n")
    run("train train.txt --emitter ./encoder --template chain.tpl -o ner.crf --threads 1")
    for model in (gmcrf.load("ner.crf"), gmcrf.tagger([Chain()], emitter="./encoder", n_jobs=1).fit(X, y)):
        assert notice(model) is None and "feature_scores" not in onnx_inputs(model, X)
        assert model.fitted_.structure.layers[0].scheme


def test_another_task_is_refused(run):
    run(f"train {SAMPLE}/roles-test.conllu --task roles --emitter ./encoder --max-iter 1 -o roles.crf --threads 1")
    assert "is for the task" in run.error("export roles.crf -o roles.onnx")
