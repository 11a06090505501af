"""What only a real process shows: pipes, signals, locales and imports."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gmcrf
from tests.model.corpora import objective

pytestmark = pytest.mark.usefixtures("run")
GMCRF = [sys.executable, "-m", "gmcrf"]

# The signal is tied to a line of the progress log, so that it cannot miss the training.
INTERRUPTED = """
import io, signal, sys
from gmcrf.cli import main

class Log(io.TextIOWrapper):
    def write(self, text):
        if text.startswith("iteration 10:"):
            signal.raise_signal(signal.SIGINT)
        return super().write(text)

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.stderr = Log(sys.stderr.buffer)
main()
"""


def test_ctrl_c_saves_the_best_weights():
    arguments = ["train", "train.txt", "-o", "m.crf", "--template", "small.tpl", "--c2", "0.01", "--json"]
    done = subprocess.run([sys.executable, "-c", INTERRUPTED, *arguments], capture_output=True, text=True)
    assert done.returncode == 130, done.stderr
    report, model = json.loads(done.stdout), gmcrf.load("m.crf")
    assert (report["stop"], report["iterations"]) == ("interrupted", 10)
    assert report["objective"] == min(entry["objective"] for entry in model.history_)
    assert objective(model, *gmcrf.read("train.txt")) == pytest.approx(report["objective"], rel=1e-4)


def test_ctrl_c_keeps_a_finished_model():
    finished = Path("chunk.crf").read_bytes()
    arguments = ["train", "train.txt", "-o", "chunk.crf", "--template", "small.tpl", "--c2", "0.01", "--json"]
    for name in ("chunk.interrupted.crf", "chunk.interrupted-2.crf"):
        done = subprocess.run([sys.executable, "-c", INTERRUPTED, *arguments], capture_output=True, text=True)
        assert (done.returncode, json.loads(done.stdout)["model"]) == (130, name)
        assert name in done.stderr
        assert gmcrf.load(name).n_iter_ == 10
    assert Path("chunk.crf").read_bytes() == finished


@pytest.mark.parametrize("kill", ["terminate", "kill"])
def test_a_killed_run_leaves_no_draft(kill):
    before = set(Path().iterdir())
    with subprocess.Popen([*GMCRF, "tag", "chunk.crf", "-o", "out.txt"], stdin=subprocess.PIPE) as process:
        process.stdin.write(b"The DT\ndog NN\n\n" * 100_000)  # more than a pipe holds, so tagging has begun
        process.stdin.flush()
        getattr(process, kill)()
        process.wait()
    assert set(Path().iterdir()) == before


def test_another_process_writes_the_same_bytes():
    subprocess.run(
        [*GMCRF, "train", "train.txt", "-o", "m.crf"],
        capture_output=True,
        check=True,
        env=os.environ | {"PYTHONHASHSEED": "7"},
    )
    assert Path("m.crf").read_bytes() == Path("chunk.crf").read_bytes()


def test_tag_answers_before_its_input_ends():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*GMCRF, "tag", "chunk.crf"], **pipes) as process, ThreadPoolExecutor(1) as pool:
        process.stdin.write(b"The DT\ndog NN\n\n")
        process.stdin.flush()
        try:
            assert pool.submit(process.stdout.readline).result(60) == b"The DT B-NP\n"
        finally:
            process.stdin.close()
    assert process.returncode == 0


def test_a_closed_pipe_ends_quietly():
    Path("long.txt").write_text((Path("test.txt").read_text() + "\n") * 600)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*GMCRF, "tag", "chunk.crf", "long.txt"], **pipes) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


def test_tag_imports_nothing_heavy_and_ignores_the_locale():
    command = [sys.executable, "-X", "importtime", "-m", "gmcrf", "tag", "chunk.crf"]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, input="The DT\ncafé NN\n".encode(), capture_output=True, env=ascii_only)
    assert done.stdout.decode() == "The DT B-NP\ncafé NN I-NP\n"
    imported = set(re.findall(r"\| +(\w+)", done.stderr.decode()))
    assert "numpy" in imported
    assert not imported & {"sklearn", "scipy", "networkx", "torch", "tqdm"}
