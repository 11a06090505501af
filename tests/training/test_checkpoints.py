"""A run that is killed goes on from its checkpoint, and ends where an unbroken one does."""

import errno
import os
import random
import shutil

import numpy as np
import pytest

import gmcrf
from gmcrf import DataError
from gmcrf.templates import Chain, Nodes, candidates, word
from gmcrf.training import checkpoints
from tests.model.corpora import dicts
from tests.model.fixtures.make_format_1_tasks import FOLDER

X, Y = dicts(0, 60)


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def always_due(monkeypatch):
    monkeypatch.setattr(checkpoints, "WORK_PER_SAVE", 0)


def killed(model, iteration, *dev):
    def callback(entry, _):
        if entry["iteration"] == iteration:
            raise Killed

    with pytest.raises(Killed):
        model.fit(X, Y, *dev, callback=callback)


def timeless(history):
    return [{key: value for key, value in entry.items() if key != "seconds"} for entry in history]


@pytest.mark.parametrize("params", [{}, {"c1": 0.3, "c2": 0.01}, {"patience": 6}], ids=str)
@pytest.mark.parametrize("iteration", [1, 2, 7])
def test_a_resumed_run_is_the_unbroken_one(tmp_path, params, iteration):
    dev = dicts(1) if "patience" in params else ()
    unbroken = gmcrf.CRF(checkpoint=tmp_path / "other", **params).fit(X, Y, *dev)
    model = gmcrf.CRF(checkpoint=tmp_path / "run", **params)
    killed(model, iteration, *dev)
    seen = []
    model.fit(X, Y, *dev, callback=lambda entry, _: seen.append(entry["iteration"]))
    assert seen[0] == iteration - 1
    assert model.weights() == unbroken.weights()
    assert timeless(model.history_) == timeless(unbroken.history_)
    assert model.fit(X, Y, *dev).weights() == unbroken.weights()  # and a finished one stays finished


def test_a_run_may_resume_with_other_threads_and_a_higher_limit(tmp_path):
    X, y = dicts(0, 3000)
    with pytest.warns(gmcrf.ConvergenceWarning):
        first = gmcrf.CRF(checkpoint=tmp_path / "run", n_jobs=1, max_iter=3).fit(X, y)
    model = gmcrf.CRF(checkpoint=tmp_path / "run", n_jobs=3).fit(X, y)
    assert timeless(model.history_[:4]) == timeless(first.history_)
    assert model.converged_


def test_a_checkpoint_from_other_data_or_settings_is_refused_and_kept(tmp_path):
    path = tmp_path / "run"
    killed(gmcrf.CRF(checkpoint=path), 3)
    before = path.read_bytes()
    flipped = [[token | {"length": -token["length"]} for token in x] for x in X]
    relabelled = [["N", *Y[0][1:]], *Y[1:]]
    for params, data in [({}, (X[1:], Y[1:])), ({}, (flipped, Y)), ({}, (X, relabelled)), ({"c2": 2}, (X, Y))]:
        with pytest.raises(DataError, match="run: the checkpoint is from other data or settings"):
            gmcrf.CRF(checkpoint=path, **params).fit(*data)
    assert path.read_bytes() == before


def test_other_files_and_damaged_checkpoints_are_refused_and_kept(tmp_path):
    path = tmp_path / "run"
    killed(gmcrf.CRF(checkpoint=path), 3)
    whole = path.read_bytes()
    gmcrf.CRF().fit(X, Y).save(tmp_path / "model")
    flipped = whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:]
    for content in (b"my notes", (tmp_path / "model").read_bytes(), whole[:-50], flipped):
        path.write_bytes(content)
        with pytest.raises(DataError, match="not a checkpoint, or it is damaged"):
            gmcrf.CRF(checkpoint=path).fit(X, Y)
        assert path.read_bytes() == content


class Recorder:
    """An optimiser with a small state, so that every bit of its checkpoint can be tried."""

    restored = None

    def state(self):
        return {"dots": np.arange(3.0), "epoch": 2}

    def restore(self, state):
        self.restored = state


def test_every_truncation_flipped_byte_and_addition_is_refused(tmp_path):
    path, optimiser = tmp_path / "run", Recorder()
    checkpoint = checkpoints.Checkpoint(path, ["data"], None)
    checkpoint.record(optimiser, checkpoints.RunState([{"iteration": 0}, {"iteration": 1}], None), is_last=True)
    whole, bits = path.read_bytes(), random.Random(0)
    cut = [whole[:size] for size in range(1, len(whole))]
    flipped = [whole[:i] + bytes([byte ^ 1 << bits.randrange(8)]) + whole[i + 1 :] for i, byte in enumerate(whole)]
    for content in (*cut, *flipped, whole + b"\n", b"\n" + whole, whole * 2):
        path.unlink()  # overwriting waits for the disk
        path.write_bytes(content)
        with pytest.raises(DataError, match=r"^.*run: this is not a checkpoint, or it is damaged; name another file$"):
            checkpoint.resume(optimiser)
    assert optimiser.restored is None
    path.write_bytes(whole)
    assert checkpoint.resume(optimiser).history == [{"iteration": 0}]
    assert (optimiser.restored["dots"].tolist(), optimiser.restored["epoch"]) == ([0, 1, 2], 2)


def test_a_renamed_member_is_refused(tmp_path):
    """A zip's own checksums do not cover the names."""
    path = tmp_path / "run"
    killed(gmcrf.CRF(checkpoint=path), 3)
    path.write_bytes(path.read_bytes().replace(b"state.dots", b"state.dote"))
    with pytest.raises(DataError, match="run: this is not a checkpoint, or it is damaged"):
        gmcrf.CRF(checkpoint=path).fit(X, Y)


@pytest.mark.parametrize("members", [{"x": [1]}, {"gmcrf_checkpoint": b"[]"}, {"gmcrf_checkpoint": [1, 2]}], ids=str)
def test_another_npz_file_is_refused_and_kept(tmp_path, members):
    np.savez(path := tmp_path / "run.npz", **members)
    before = path.read_bytes()
    with pytest.raises(DataError, match=r"run\.npz: this is not a checkpoint"):
        gmcrf.CRF(checkpoint=path).fit(X, Y)
    assert path.read_bytes() == before


def test_a_checkpoint_of_the_first_release_is_refused_unless_its_model_goes_on(tmp_path):
    shutil.copy(FOLDER / "run.ckpt", path := tmp_path / "run")
    data = gmcrf.read(FOLDER / "train.txt")
    with pytest.raises(DataError, match="run: the checkpoint is from an older gmcrf; remove it"):
        gmcrf.CRF(checkpoint=path).fit(*data)
    assert path.read_bytes() == (FOLDER / "run.ckpt").read_bytes()
    gmcrf.load(FOLDER / "resumable.crf").set_params(checkpoint=path, trainer="lbfgs", max_iter=None).partial_fit(*data)
    assert path.read_bytes() != (FOLDER / "run.ckpt").read_bytes()


def test_a_checkpoint_of_a_later_release_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "VERSION", checkpoints.VERSION + 1)
        killed(gmcrf.CRF(checkpoint=tmp_path / "run"), 3)
    with pytest.raises(DataError, match="run: the checkpoint is from a newer gmcrf"):
        gmcrf.CRF(checkpoint=tmp_path / "run").fit(X, Y)


@pytest.mark.parametrize(
    ("trainer", "state"),
    [
        ("lbfgs", "active dots evaluations gamma slots sy value vectors yy"),
        ("sgd", "epoch rate steps value weights"),
        ("arow", "clock epoch scales sums value weights"),
    ],
)
def test_a_change_of_state_comes_with_a_new_version(tmp_path, trainer, state):
    killed(gmcrf.CRF(trainer=trainer, checkpoint=tmp_path / "run"), 2)
    with np.load(tmp_path / "run") as members:
        names = sorted(name.removeprefix("state.") for name in members if name.startswith("state."))
    assert (checkpoints.VERSION, " ".join(names)) == (3, state)


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    model = gmcrf.CRF(checkpoint=tmp_path / "run")
    killed(model, 4)
    before = (tmp_path / "run").read_bytes()

    def full(file, **_):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", full)
        with pytest.raises(OSError, match="cannot write the checkpoint: No space left"):
            model.fit(X, Y)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    assert model.fit(X, Y).converged_


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        gmcrf.CRF(checkpoint=tmp_path / "no" / "run").fit(X, Y)


def test_other_graphs_engines_and_development_data_are_refused(tmp_path):
    def fitted(cut=1, dev=Y, **params):
        tokens, labels = [token for x in X for token in x], [label for y in Y for label in y]
        model = gmcrf.CRF(checkpoint=tmp_path / "run", **{"patience": 3} | params)
        return model.fit([tokens[:cut], tokens[cut:]], [labels[:cut], labels[cut:]], X, dev)

    fitted()
    for change in ({"cut": 4}, {"inference": "loopy"}, {"patience": None}, {"dev": [["N"] * len(y) for y in Y]}):
        with pytest.raises(DataError, match="the checkpoint is from other"):
            fitted(**change)


def test_a_model_replaces_the_checkpoint_that_it_finished(tmp_path):
    (tmp_path / ".gmcrf-run.tmp").write_text("left by a killed process")
    model = gmcrf.CRF(checkpoint=tmp_path / "run").fit(X, Y).partial_fit(*dicts(1)).partial_fit(*dicts(2))
    assert model.converged_
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize(
    "limits",
    [
        Nodes(candidates(min_count=1)),
        Nodes(candidates(min_count=2, lexicon={"a": "B"})),
        [Nodes(candidates(min_count=2)), Chain(forbid=[("A", "A")])],
    ],
)
def test_other_candidates_and_constraints_are_refused(tmp_path, limits):
    def fitted(limits):
        model = gmcrf.CRF([Nodes(word), Chain(), limits], checkpoint=tmp_path / "run")
        return model.fit([list("abac")], [list("ABAC")])

    fitted(Nodes(candidates(min_count=2)))
    with pytest.raises(DataError, match="the checkpoint is from other"):
        fitted(limits)
