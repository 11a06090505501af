"""What the tasks on trees do alike."""

import io
from pathlib import Path

import pytest

import gmcrf
from gmcrf.tasks.base import task_named
from tests.tasks.role_corpora import conll_2005, universal
from tests.tasks.test_functions import treebank
from tests.tasks.test_nodes import table

TASKS = {
    "brackets": ("nodes", "(+ (+ good) (- bad))\n", {}),
    "markup": ("nodes", table(0), {"label": "slot"}),
    "functions": ("functions", treebank(0, 3), {}),
    "parse": ("parse", treebank(0, 3), {}),
    "roles": ("roles", conll_2005(3), {}),
}


@pytest.fixture(scope="module", params=TASKS)
def trained(request):
    task, text, options = TASKS[request.param]
    model = task_named(task).train(io.BytesIO(text.encode()), n_jobs=1, **options)
    return model, text, " ".join(f"--{key} {value}" for key, value in {"task": task, **options}.items())


@pytest.mark.parametrize("blank", [b"", b"\xef\xbb\xbf \r\n\n"])
def test_an_empty_file_is_passed_on_by_tag_and_refused_otherwise(run, trained, blank):
    model, text, options = trained
    model.save("m.crf")
    Path("empty").write_bytes(blank)
    Path("full").write_text(text, encoding="utf-8")
    assert run("tag m.crf empty").stdout_bytes == run("tag m.crf", blank).stdout_bytes == blank
    for line in (f"train empty {options} -o n.crf", f"train full --dev empty {options} -o n.crf", "eval m.crf empty"):
        assert run.error(line) == "Error: empty: the file has no trees"


def test_eval_shows_a_confusion_table_that_agrees_with_the_counts(run, trained):
    model, text, _ = trained
    model.save("m.crf")
    scores = run.json("eval m.crf -", text)
    for label, row in scores["labels"].items():
        assert sum(scores["confusion"][label].values()) == row["gold"]
        assert sum(own.get(label, 0) for own in scores["confusion"].values()) == row["predicted"]
    assert "Rows are gold" in run("eval m.crf - --confusion", text).stdout


def test_a_model_of_another_task_is_refused(trained):
    model, *_ = trained
    other = task_named("functions" if model.task_.name != "functions" else "roles")
    with pytest.raises(gmcrf.DataError, match="not trained for the task"):
        other.tag(model, io.BytesIO(treebank(0, 1).encode()), io.BytesIO())


def test_tag_writes_a_file_but_never_its_input(run, trained):
    model, text, _ = trained
    model.save("m.crf")
    Path("full").write_bytes(text.encode())
    assert not run("tag m.crf full -o out").stdout
    assert Path("out").read_bytes() == run("tag m.crf full").stdout_bytes
    with pytest.raises(gmcrf.DataError, match="overwrite an input"):
        task_named(model.task_.name).tag(model, "full", Path("full").resolve())
    assert Path("full").read_bytes() == text.encode()


def test_tag_never_overwrites_a_page_of_its_folder(run):
    Path("pages").mkdir()
    Path("pages/a.xml").write_text(table(0), encoding="utf-8")
    run("train pages --task nodes --label slot -o m.crf")
    assert "overwrite an input" in run.error("tag m.crf pages -o pages/a.xml")


@pytest.mark.parametrize("task", ["functions", "roles", "parse"])
def test_only_nodes_take_a_label(run, task):
    assert f"--label does not apply to --task {task}" in run(f"train - --task {task} --label x -o m", status=2).stderr


def test_a_file_of_roles_points_to_its_task(run):
    assert "need --task roles" in run.error("train - -o m.crf", universal(2))


@pytest.mark.parametrize("line", ["tag m.crf - --n-best 2", "tag m.crf - --text", "eval m.crf - --format columns"])
def test_the_options_of_taggers_are_refused(run, trained, line):
    trained[0].save("m.crf")
    assert f"{line.split()[3]} does not apply to the task" in run(line, status=2).stderr


def test_training_for_feeds_points_to_their_command(run):
    assert "gmcrf feed learn" in run.error("train . --task feeds -o ../m.crf")
