"""The commands list some names by hand, since the tables that hold them import numpy. The two must agree."""

import re
import subprocess
import sys

import pytest

from gmcrf.cli import commands
from gmcrf.engines.inference import ENGINES
from gmcrf.engines.options import SCHEDULES
from gmcrf.model.fit.settings import PAIRS
from gmcrf.training.objectives.likelihood import OBJECTIVES
from gmcrf.training.trainers import TRAINERS


@pytest.mark.parametrize(
    ("command", "name", "table"),
    [
        ("train", "pairs", PAIRS),
        ("train", "objective", OBJECTIVES),
        ("train", "trainer", TRAINERS),
        ("infer", "engine", ["auto", *ENGINES]),
        ("infer", "schedule", SCHEDULES),
    ],
)
def test_an_option_lists_its_table(command, name, table):
    [option] = [option for option in commands.commands[command].params if option.name == name]
    listed = getattr(option.type, "choices", None) or re.split(", | or ", option.help.partition(".")[0])
    assert sorted(listed) == sorted(table)


def test_help_lists_the_tasks_and_formats_without_numpy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "gmcrf", "train", "-h"], capture_output=True)
    assert b"tag|nodes|functions|roles|parse|feeds" in done.stdout and b"columns, conllu, crfsuite" in done.stdout
    assert b"numpy" not in done.stderr
