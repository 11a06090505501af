"""Models with a pretrained encoder: training, saving, and the commands."""

import io
import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone

import gmcrf
from gmcrf.io import files
from gmcrf.nn import FineTuning, trained_modules
from gmcrf.nn.pretrained import encoding
from gmcrf.tasks import tagging
from gmcrf.templates import Chain
from tests import samples
from tests.cli.conftest import SAMPLE, Command
from tests.model.fixtures import make_encoders

# The label of x is the word that opens its document, which lies in another sentence.
CORPUS = "".join(f"-DOCSTART- O\n\n{word} O\n\nx B-{word}\n\n" for word in ["the", "beat", "Japan"] * 4)
QUICK = FineTuning(rate=3e-3, head_rate=3e-2, bfloat16=False)


@pytest.fixture
def run(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tiny, "encoder")
    (tmp_path / "docs.txt").write_text(CORPUS)
    return Command()


def read():
    return gmcrf.read(io.BytesIO(CORPUS.encode()))


def test_a_frozen_encoder_reads_the_document_and_needs_no_folder_later(run, tmp_path, monkeypatch):
    run(f"train docs.txt --emitter {tmp_path}/encoder --c2 0.01 -o m.crf")
    shutil.rmtree("encoder")
    assert str(tmp_path).encode() not in (tmp_path / "m.crf").read_bytes()
    assert run.json("eval m.crf docs.txt")["f1"] == 1
    assert "FrozenEncoder(./encoder)" in run("inspect m.crf").stdout
    run("convert docs.txt -o docs.csv")
    monkeypatch.setattr(files, "BLOCK_SIZE", 7)
    assert run("tag m.crf docs.txt").stdout.count("B-beat B-beat") == 4
    assert run("tag m.crf docs.csv").stdout.count("B-beat,B-beat") == 4
    assert [span.label for span in gmcrf.load("m.crf").spans("beat\n\nx")] == ["beat"]


def test_fine_tuning_changes_the_encoder(tiny):
    X, y = gmcrf.read(SAMPLE / "train.txt", inputs=0)
    X, y = X[:3], y[:3]
    model = gmcrf.tagger(emitter=tiny, fine_tune=True, trainer=QUICK, max_iter=30, n_jobs=1).fit(X, y)
    assert model.predict(X) == y == gmcrf.loads(model.to_bytes()).predict(X)
    before, after = model.templates[1].features[0]._pretrained, trained_modules(model)[0].state_dict()
    changed = {name for name in before if not np.array_equal(before[name], after[name].numpy())}
    assert "encoder.layer.0.output.dense.weight" in changed and "embeddings.word_embeddings.weight" not in changed
    assert model.set_params(max_iter=1, trainer=FineTuning()).partial_fit(X, y).predict(X) == y


def test_the_rates_rise_and_fall_to_the_last_epoch(tiny, monkeypatch):
    from gmcrf.nn.emitters.run import LazyAdamW

    rates, step = [], LazyAdamW.step
    monkeypatch.setattr(
        LazyAdamW, "step", lambda self: (rates.append([g["lr"] for g in self.param_groups]), step(self))
    )
    gmcrf.tagger(emitter=tiny, fine_tune=True, max_iter=2, n_jobs=1).fit(*read())
    rates = np.array(rates)
    assert rates.max(axis=0) == pytest.approx([1e-2, 5e-5, 1e-3], rel=0.1)
    assert 0 < rates[:, 1].argmax() < len(rates) / 5 and 0 < rates[-1, 1] < 3e-6


def test_the_vectors_are_computed_once(tiny, monkeypatch):
    model, windows, encode = gmcrf.tagger(emitter=tiny), [], encoding.encode
    monkeypatch.setattr(encoding, "encode", lambda *given: (windows.extend(given[1]), encode(*given))[1])
    clone(model).tune(*read(), c1=[0], c2=[0.1, 1])
    assert len(windows) == 3


def test_a_frozen_model_is_an_ordinary_one(tiny):
    X, y = read()
    model = gmcrf.tagger([Chain()], emitter=tiny, c2=0.01).fit(X, y)
    assert pickle.loads(pickle.dumps(model)).predict(X) == y
    assert gmcrf.loads(model.to_bytes()).partial_fit(X, y).predict(X) == y
    assert model.predict([[], ["x"]])[0] == [] and model.spans("") == []
    assert "FrozenEncoder" in str(model.explain(X[1], 0))


@pytest.mark.parametrize("how", ["", "--fine-tune --max-iter 1 --threads 1"])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (CORPUS, "--structure skip"),
        (CORPUS, "--structure segments"),
        ('{"text": "Ann beat the US", "label": [[0, 3, "PER"]]}', ""),
        (samples.BRACKETS, "--task nodes"),
        (samples.BRACKETS, "--task functions"),
        (samples.BRACKETS, "--task parse"),
        (samples.ROLES["2005"], "--task roles"),
        (samples.XML, "--task nodes --label slot"),
    ],
    ids=["skip", "segments", "text", "nodes", "functions", "parse", "roles", "xml"],
)
def test_every_structure_and_task_takes_an_encoder(run, tmp_path, data, options, how):
    (tmp_path / "data").write_bytes(data if isinstance(data, bytes) else data.encode())
    run(f"train data {options} --emitter encoder {how} -o m.crf")
    model = gmcrf.load("m.crf")
    of_encoder = trained_modules(model) if how else [w for w in model.weights() if "FrozenEncoder" in w.feature]
    assert of_encoder and run("tag m.crf data").stdout and run.json("eval m.crf data")


def test_a_saved_model_opens_in_later_releases():
    marginals = gmcrf.load(make_encoders.HERE / "encoders.crf").predict_marginals_single(make_encoders.WORDS)
    expected = json.loads((make_encoders.HERE / "encoders.json").read_text())
    assert marginals == [pytest.approx(row, abs=0.02) for row in expected]  # the precision differs between machines


def test_training_goes_on_at_another_device(run):
    model = gmcrf.tagger(emitter="encoder", fine_tune=True, trainer=FineTuning(rate=1e-5, device="cpu:0"), max_iter=1)
    model.fit(*gmcrf.read("docs.txt")).save("m.crf")
    run("train docs.txt --from m.crf --device cpu -o next.crf")
    assert gmcrf.load("next.crf").trainer == FineTuning(rate=1e-5, device="cpu")
    run("train docs.txt -o plain.crf")
    assert "--device needs a model with" in run.error("train docs.txt --from plain.crf --device cpu -o next.crf")


def test_mistakes_get_one_line(run, tmp_path, monkeypatch):
    assert "--fine-tune needs" in run("train docs.txt --fine-tune -o m.crf", status=2).stderr
    assert "--device needs" in run("train docs.txt --device cpu -o m.crf", status=2).stderr
    frozen = "train docs.txt --emitter encoder --trainer fine-tuning -o m.crf"
    assert "needs --fine-tune" in run(frozen, status=2).stderr
    named = ("encoder --fine-tune --trainer fine-tuning", "bilstm --trainer adam")
    for emitter in ("encoder", "encoder --fine-tune", "bilstm", *named):
        assert "'cuda:99' cannot be used" in run.error(
            f"train docs.txt -q --emitter {emitter} --device cuda:99 -o m.crf"
        )
    assert "no such folder" in run.error("train docs.txt --emitter ./missing -o m.crf")
    assert "No such file" in run.error("train docs.txt --vectors data/glove.txt -o m.crf")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (tmp_path / "encoder" / name).unlink()
    assert "tokeniser" in run.error("train docs.txt --emitter encoder -o m.crf")
    (tmp_path / "encoder/config.json").write_text(json.dumps({"model_type": "x", "auto_map": {"AutoConfig": "x.X"}}))
    (tmp_path / "encoder/x.py").write_text("open('ran', 'w')")
    assert "never runs" in run.error("train docs.txt --emitter encoder -o m.crf") and not (tmp_path / "ran").exists()
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert "gmcrf[transformers]" in run.error("train docs.txt --emitter encoder -o m.crf")


def test_an_encoders_static_vectors_tag_without_torch(run):
    run("train docs.txt --vectors encoder -o m.crf")
    script = "import sys, gmcrf; gmcrf.load('m.crf').predict([['unseen']]); print('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "False\n", done.stderr


def test_a_real_encoder_knows_names_that_the_data_lacks():
    train = """Ann/B-PER lives/O in/O Paris/B-LOC
        Rome/B-LOC welcomed/O Tom/B-PER
        we/O met/O John/B-PER
        we/O left/O Oslo/B-LOC"""
    try:
        model = tagging.train(io.BytesIO(train.encode()), emitter="distilbert/distilbert-base-cased")
    except gmcrf.DataError as error:
        if "could be had" not in str(error):
            raise
        pytest.skip("the encoder cannot be downloaded")
    assert model.predict([["they", "like", name] for name in ("Susan", "Berlin")]) == [
        ["O", "O", "B-PER"],
        ["O", "O", "B-LOC"],
    ]
