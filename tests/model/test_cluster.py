"""Training on worker processes is training here."""

import os
import signal
import socket
import time
from pathlib import Path

import pytest

import gmcrf
from gmcrf import DataError
from tests.features.documents import write_documents
from tests.model.corpora import objective
from tests.training.graph_problems import NAMES, problem_named

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
SAMPLE = Path(__file__).parents[2] / "examples/sample"
TRAIN, TEST = SAMPLE / "train.txt", SAMPLE / "test.txt"


def local_cluster(workers):
    """Even without a dashboard a scheduler serves HTTP, by default on a port that only one can have."""
    options = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}, "silence_logs": 50}
    return distributed.LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", **options)


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def assert_same(model, wanted):
    assert model.objective_ == pytest.approx(wanted.objective_, rel=1e-6)
    assert (model.report_["weights"], model.report_["engine"]) == (wanted.report_["weights"], wanted.report_["engine"])


def checker(X, y):
    """A callback that recomputes the first objectives here."""

    def check(entry, snapshot):
        if entry["iteration"] < 6:
            assert entry["objective"] == pytest.approx(objective(snapshot(), X, y), rel=1e-6)

    return check


def tagger(margin=0):
    """Without a margin, the objective can be recomputed from log-likelihoods."""
    return gmcrf.tagger(c1=0, c2=1, tol=1e-7, margin=margin)


@pytest.mark.parametrize("paths", [[TRAIN], [TEST, TRAIN, TEST]], ids=len)
def test_workers_read_their_own_shards(client, paths, monkeypatch):
    wanted, check = tagger().fit(paths), checker(*gmcrf.Files(paths).read())
    monkeypatch.setattr("gmcrf.model.fit.streams.Files.read", None)
    monkeypatch.setattr("gmcrf.model.fit.cluster.read", None)
    model = tagger().fit(paths, client=client, callback=check)
    assert_same(model, wanted)
    assert model.layout_ == wanted.layout_
    X, _ = gmcrf.read(TEST)
    assert model.predict(X) == wanted.predict(X)


def test_workers_train_with_margins_and_documents(client, tmp_path):
    paths = [write_documents(tmp_path / f"{seed}.txt", seed) for seed in range(2)]
    model = tagger(margin=None).fit(paths, client=client)
    assert_same(model, tagger(margin=None).fit(paths))
    assert any(weight.feature.startswith("document.") for weight in model.weights())


@pytest.mark.parametrize("name", NAMES)
def test_every_structure_trains_on_workers(client, name):
    problem = problem_named(name)
    X, y = problem.X * 100, problem.y * 100

    check, model = checker(X, y), gmcrf.CRF(problem.templates, n_jobs=1, c1=0.1)
    model.fit(X, y, client=client, callback=lambda entry, now: check(entry, now) or entry["iteration"] == 3)
    assert model.objective_ < 0.99 * model.history_[0]["objective"]


def test_a_search_runs_on_workers_which_then_let_go(client):
    model = tagger().tune(TRAIN, c1=0, c2=[1, 100], client=client)
    assert_same(model, tagger().fit(TRAIN))
    for _ in range(100):
        if not (held := sum(client.run(lambda dask_worker: len(dask_worker.state.actors)).values())):
            break
        time.sleep(0.05)
    assert not held


def test_errors_on_a_worker_are_clear(client, tmp_path):
    with pytest.raises(DataError, match=r"absent\.txt: No such file or directory, on the worker"):
        tagger().fit([TRAIN, tmp_path / "absent.txt"], client=client)
    (tmp_path / "bad.txt").write_text("a DT B-NP\nb\n")
    with pytest.raises(DataError, match=r"bad\.txt, line 2"):
        tagger().fit([TRAIN, tmp_path / "bad.txt"], client=client)


def test_more_workers_than_sentences(client, tmp_path):
    (path := tmp_path / "one.txt").write_text("a DT B-NP\nb NN I-NP\n")
    assert_same(tagger().fit(path, client=client.scheduler.address), tagger().fit(path))


def test_a_killed_worker_is_replaced(client):
    def kill(entry, snapshot):
        checker(*gmcrf.read(TRAIN))(entry, snapshot)
        if entry["iteration"] == 2:
            os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

    assert_same(tagger().fit(TRAIN, client=client, callback=kill), tagger().fit(TRAIN))


def test_a_file_that_has_changed_is_not_read_again(client, tmp_path):
    (path := tmp_path / "a.txt").write_text(TRAIN.read_text())
    client.wait_for_workers(2)

    def kill(entry, _):
        path.write_text(TRAIN.read_text().upper())
        os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

    with pytest.raises(DataError, match=r"a\.txt: the file has changed"):
        tagger().fit(path, client=client, callback=kill)


def test_a_lost_scheduler_is_named(client):
    other = distributed.Client(client.scheduler.address, set_as_default=False)
    with pytest.raises(ConnectionError, match="scheduler is lost"):
        tagger().fit(TRAIN, client=other, callback=lambda *_: other.close() and False)


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("gmcrf.model.fit.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"no Dask scheduler answers at {address}"):
            tagger().fit(TRAIN, client=address)


def test_an_adaptive_cluster_starts_a_worker():
    with local_cluster(0) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        cluster.adapt(minimum=0, maximum=2, interval="50ms")
        assert_same(tagger().fit(TRAIN, client=client), tagger().fit(TRAIN))


def test_a_cluster_that_starts_no_worker_is_named(monkeypatch):
    monkeypatch.setattr("gmcrf.model.fit.cluster.WORKER_SECONDS", 0.3)
    with local_cluster(0) as cluster, pytest.raises(ConnectionError, match="has had no worker"):
        tagger().fit(TRAIN, client=cluster.scheduler_address)
