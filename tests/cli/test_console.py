"""Standard streams that cannot be written, and text that must not reach a terminal raw."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import gmcrf

pytestmark = [pytest.mark.usefixtures("run"), pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")]

PYTHON = shlex.quote(sys.executable)
TRAIN = f"{PYTHON} -m gmcrf train test.txt --template small.tpl --max-iter 2"  # progress, a warning and a summary
FIT = "import gmcrf; gmcrf.tagger(verbose=True).fit(*gmcrf.read('test.txt')).save('m.crf')"
LABEL = "\x1b[31m\x9b\x07X"


def status_without_output(command, fault):
    """The exit status of a command whose standard output and standard error both have this fault."""
    reader, writer = os.pipe()
    os.close(reader)
    redirection = {"closed": ">&- 2>&-", "full": ">/dev/full 2>&1", "broken pipe": ""}[fault]
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with open(writer, "wb") as pipe:
        return subprocess.run(f"{command} {redirection}", shell=True, stdout=pipe, stderr=pipe, env=buffered).returncode


@pytest.mark.parametrize("fault", ["closed", "full", "broken pipe"])
@pytest.mark.parametrize("command", [f"{TRAIN} -o m.crf", f'{PYTHON} -c "{FIT}"'], ids=["train", "fit"])
def test_training_needs_no_standard_streams(command, fault):
    assert status_without_output(command, fault) == 0
    assert gmcrf.load("m.crf").n_iter_ > 1


@pytest.mark.parametrize("fault", ["closed", "full", "broken pipe"])
def test_a_result_that_cannot_be_written_is_an_error(fault):
    assert status_without_output(f"{PYTHON} -m gmcrf eval chunk.crf test.txt", fault) == 1


def test_a_model_is_not_written_to_a_terminal():
    screen, terminal = os.openpty()
    with open(screen), open(terminal):
        done = subprocess.run(f"{TRAIN} -o -", shell=True, stdout=terminal, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert "not written to a terminal" in done.stderr
    assert "iteration" not in done.stderr


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("train spans.jsonl -o other.crf --labels Z", 1),
        (f"train '{LABEL}' -o other.crf", 1),
        (f"train tokens.txt -o '{LABEL}'", 0),
        ("eval m.crf tokens.txt --confusion", 0),
        ("eval m.crf tokens.txt --json", 0),
        ("inspect m.crf", 0),
        ("inspect m.crf --json", 0),
    ],
)
def test_control_characters_are_escaped(run, command, status):
    Path("spans.jsonl").write_text(json.dumps({"text": "a b", "label": [[0, 1, LABEL]]}))
    Path("tokens.txt").write_text(f"a {LABEL}\nb O\n", "utf-8")
    run("train tokens.txt -o m.crf")
    shown = run(command, status=status).output
    assert "[31m" in shown
    assert shown.replace("\n", "").isprintable()


def test_escaped_json_has_the_same_values(run):
    run("train - -o m.crf", f"a {LABEL}\nb O\n")
    assert run.json("inspect m.crf")["labels"] == [LABEL, "O"]


@pytest.mark.parametrize("kind", [gmcrf.DataError, gmcrf.DataWarning, gmcrf.ModelFileError])
def test_messages_in_python_are_escaped_too(kind):
    assert str(kind(f"café: {LABEL}\n")) == r"café: \x1b[31m\x9b\x07X\n"
