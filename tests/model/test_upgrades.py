"""Saved forms follow the code, and files of older versions are upgraded."""

import hashlib
import io
import json
import shutil
import zipfile
from dataclasses import asdict, dataclass, fields, replace
from pkgutil import resolve_name
from types import SimpleNamespace

import pytest

import gmcrf
from gmcrf import CRF, ModelFileError
from gmcrf.labels.layer import Labels
from gmcrf.model.serialize import forms, storage
from gmcrf.model.serialize.forms import Form, Kind, add_keys, drop_keys
from gmcrf.tasks import base, feeds
from gmcrf.tasks.feeds.task import FeedMaking
from gmcrf.training import trainers
from tests.model.corpora import dicts
from tests.model.fixtures.make_format_1_tasks import FOLDER, MODELS, run

pytestmark = pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")

ADVICE = "change its entry in gmcrf/model/serialize/forms.py, as docs/model-file.md shows"


def names_of(form):
    return sorted(form.names.values())


@pytest.mark.parametrize("kind", forms.KINDS)
def test_a_class_has_the_fields_of_its_saved_form(kind):
    form = forms.KINDS[kind]
    if form.path.startswith("gmcrf.nn."):
        pytest.importorskip("transformers" if ".pretrained." in form.path else "torch")
    cls = resolve_name(form.path)
    assert f"{cls.__module__}.{cls.__name__}" == form.path, ADVICE
    assert sorted(field.name for field in fields(cls) if field.compare) == names_of(form), ADVICE


def test_every_trainer_and_task_has_a_saved_form():
    assert forms.TRAINERS.keys() == trainers.TRAINERS.keys()
    assert forms.TASKS.keys() == base.TASKS.keys() - {base.DEFAULT}
    assert all(base.task_named(name).name == name for name in base.TASKS)
    for name, form in forms.TASKS.items():
        assert form.cls is base.task_named(name)
        assert sorted(field.name for field in fields(form.cls)) == names_of(form), ADVICE


@pytest.mark.parametrize("name", forms.TRAINERS)
def test_a_trainer_has_the_settings_of_its_saved_form_in_new_and_old_files(name):
    neural = {"adam": ("bilstm.crf", "torch"), "fine-tuning": ("../encoders.crf", "transformers")}
    file, library = neural.get(name, (f"trainer_{name}.crf", "numpy"))
    pytest.importorskip(library)
    old = gmcrf.load(FOLDER / file)
    assert sorted(asdict(trainers.trainer_named(name))) == names_of(forms.TRAINERS[name]), ADVICE
    assert old.report_["params"]["trainer"] == {"name": name, **asdict(old.trainer)}, ADVICE


def test_the_report_and_parameters_have_their_saved_form_in_new_and_old_files(tmp_path):
    tuned = CRF(max_iter=2).tune(*dicts(0), c1=[0], c2=[1]).report_
    resumable = CRF(max_iter=2, checkpoint=tmp_path / "run").fit(*dicts(0)).report_
    assert sorted(tuned | resumable) == names_of(forms.REPORT), ADVICE
    for report in (tuned, gmcrf.load(FOLDER / "columns.crf").report_):
        assert sorted(report["params"]) == names_of(forms.PARAMS), ADVICE


@pytest.mark.parametrize("name", ["nodes_markup", "functions", "roles_dependency", "parse", "feeds_site"])
def test_a_task_keeps_the_keys_of_its_saved_form_in_new_and_old_files(name, tmp_path, monkeypatch):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    run(f"{MODELS[name][0]} -o new.crf")
    for task in (gmcrf.load("new.crf").task_, gmcrf.load(f"{name}.crf").task_):
        assert sorted(vars(task)) == names_of(forms.TASKS[task.name]), ADVICE


@dataclass
class Window:
    width: int
    note: str


@dataclass
class PaddedWindow:
    width: int
    padding: list


@dataclass
class Context:
    before: int
    after: int
    fillers: list


def split_width(saved):
    return {"left": saved["width"] // 2, "right": saved["width"] - saved["width"] // 2, "padding": saved["padding"]}


STEPS = [drop_keys("note"), add_keys(padding=["-"]), split_width]
WINDOWS = {
    1: Kind(f"{__name__}.Window", "width note"),
    3: Kind(f"{__name__}.PaddedWindow", "width padding", *STEPS[:2]),
    4: Kind(f"{__name__}.Context", "left=before right=after padding=fillers", *STEPS),
}


def save_with(version, value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(forms.KINDS, "window", WINDOWS[version])
        return storage.dumps(value)


def load_with(version, data):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(forms.KINDS, "window", WINDOWS[version])
        return storage.loads(data, {}, lambda value: value)


def description_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return json.loads(archive.read("model.json"))


def test_a_part_takes_each_step_from_its_own_version_on():
    first, third = save_with(1, Window(5, "old")), save_with(3, PaddedWindow(3, ["*"]))
    assert load_with(3, first) == PaddedWindow(5, ["-"])
    assert load_with(4, first) == load_with(4, save_with(3, load_with(3, first))) == Context(2, 3, ["-"])
    assert load_with(4, third) == Context(1, 2, ["*"])
    assert load_with(4, save_with(4, Context(7, 0, []))) == Context(7, 0, [])


def test_a_part_is_saved_under_the_keys_and_version_of_its_form():
    [part] = description_of(save_with(4, Context(1, 2, [])))["parts"]
    assert part == {"kind": "window", "version": 4, "settings": {"left": 1, "right": 2, "padding": []}}


def test_upgraded_parts_stay_shared_and_share_no_default():
    window = Window(1, "")
    one, same, other = load_with(4, save_with(1, [window, window, Window(2, "")]))
    assert one is same and one.fillers is not other.fillers


def test_an_older_gmcrf_asks_for_a_newer_one():
    with pytest.raises(ModelFileError, match="the part 'window' has version 4, which needs a newer gmcrf"):
        load_with(3, save_with(4, Context(1, 2, [])))


def test_a_step_that_fails_makes_the_file_invalid():
    with pytest.raises(ModelFileError, match="not valid: TypeError"):
        load_with(4, save_with(1, Window("wide", "")))


def with_more(form, keys, *steps):
    """The form as a later release might have it."""
    present = " ".join(f"{key}={name}" for key, name in form.names.items())
    return f"{present} {keys}", *form.upgrades, *steps


@dataclass(eq=False)
class ColouredLabels(Labels):
    colour: str = "red"


def test_a_released_model_opens_after_a_class_gains_a_field(monkeypatch):
    X, _ = gmcrf.read(FOLDER / "test.txt")
    expected = gmcrf.load(FOLDER / "columns.crf").predict_marginals(X)
    later = with_more(forms.KINDS["labels"], "colour", add_keys(colour="grey"))
    monkeypatch.setitem(forms.KINDS, "labels", Kind(f"{__name__}.ColouredLabels", *later))
    model = gmcrf.load(FOLDER / "columns.crf")
    [labels] = model.fitted_.structure.layers
    assert (labels.colour, model.predict_marginals(X)) == ("grey", expected)
    labels.colour = "blue"
    assert gmcrf.loads(model.to_bytes()).fitted_.structure.layers[0].colour == "blue"


def with_root(path, edit):
    """The file's bytes, with its root record edited, under a checksum that holds."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(buffer, "w") as new:
        description = json.loads(old.read("model.json"))
        edit(description["model"]["dict"])
        for name in old.namelist():
            new.writestr(name, json.dumps(description) if name == "model.json" else old.read(name))
    body = buffer.getvalue() + b"\ngmcrf format 0001 sha256 "
    return body + hashlib.sha256(body).hexdigest().encode() + b"\n"


def record(root, path):
    for key in path.split():
        root = root[key]["dict"]
    return root


def test_parameters_survive_a_constructor_that_gains_loses_and_renames_them(monkeypatch):
    def as_an_earlier_release_had_them(root):
        record(root, "report")["params"] = {"dict": {"l2": 0.25, "momentum": 0.9}}

    monkeypatch.setattr(forms, "PARAMS", Form("l2=c2 tol", drop_keys("momentum"), add_keys(tol=0.125)))
    model = gmcrf.loads(with_root(FOLDER / "trainer_sgd.crf", as_an_earlier_release_had_them))
    assert (model.c2, model.tol, model.report_["params"]) == (0.25, 0.125, {"c2": 0.25, "tol": 0.125})
    root = description_of(model.to_bytes())["model"]["dict"]
    assert record(root, "report params") == {"version": 3, "l2": 0.25, "tol": 0.125}


@dataclass(frozen=True)
class LaterSGD:
    step_size: float
    momentum: float = 0.9


def test_a_trainer_survives_a_constructor_that_gains_loses_and_renames_settings(monkeypatch):
    form = forms.TRAINERS["sgd"]
    steps = [*form.upgrades, drop_keys(*form.names.keys() - {"rate"}), add_keys(momentum=0.0)]
    monkeypatch.setitem(forms.TRAINERS, "sgd", Form("rate=step_size momentum", *steps))
    monkeypatch.setattr(resolve_name(f"gmcrf.{trainers.TRAINERS['sgd'][0]}"), "SGD", LaterSGD)
    model = gmcrf.load(FOLDER / "trainer_sgd.crf")
    assert model.trainer == gmcrf.loads(model.to_bytes()).trainer == LaterSGD(0.2, 0.0)


def test_the_root_record_and_the_report_are_upgraded_once(monkeypatch):
    def halve_weights(saved):
        return saved | {"network": replace(saved["network"], weights=saved["network"].weights / 2)}

    def count_the_start(saved):
        return saved | {"iterations": saved["iterations"] + 1}

    before = gmcrf.load(FOLDER / "template.crf")
    monkeypatch.setattr(forms, "MODEL", Form(*with_more(forms.MODEL, "", halve_weights)))
    monkeypatch.setattr(forms, "REPORT", Form(*with_more(forms.REPORT, "", count_the_start)))
    after = gmcrf.loads(gmcrf.load(FOLDER / "template.crf").to_bytes())
    assert (after.fitted_.weights == before.fitted_.weights / 2).all() and after.n_iter_ == before.n_iter_ + 1


@pytest.mark.parametrize("name", ["feeds_general", "feeds_site"])
def test_a_released_feed_model_names_its_crfs_and_saves_each_once(name):
    for model in (gmcrf.load(FOLDER / f"{name}.crf"), gmcrf.loads(gmcrf.load(FOLDER / f"{name}.crf").to_bytes())):
        task = model.task_
        assert (task.site is None) == (name == "feeds_general")
        assert model.fitted_ is (task.site or task.items)
        networks = [part for part in description_of(model.to_bytes())["parts"] if part["kind"] == "network"]
        assert len(networks) == 2 + (task.site is not None)


@dataclass(frozen=True)
class FeedsInALanguage(FeedMaking):
    language: str = ""


def test_a_feed_model_of_an_older_version_is_upgraded_once(monkeypatch):
    before = gmcrf.load(FOLDER / "feeds_site.crf")
    steps = [add_keys(language="en"), lambda saved: saved | {"trust": 2 * saved["trust"]}]
    later = Kind(f"{__name__}.FeedsInALanguage", *with_more(forms.TASKS["feeds"], "language", *steps))
    monkeypatch.setitem(forms.TASKS, "feeds", later)
    after = gmcrf.loads(gmcrf.load(FOLDER / "feeds_site.crf").to_bytes())
    assert (after.task_.language, after.task_.trust) == ("en", 2 * before.task_.trust)
    page = FOLDER / "june.html", "https://example.org/news/"
    titles = [[item.title for item in feeds.make(*page, model).items] for model in (before, after)]
    assert titles[0] == titles[1] != []


@pytest.mark.parametrize(
    ("file", "path", "key"),
    [
        ("columns", "", "version"),
        ("columns", "report", "report_version"),
        ("columns", "report params", "version"),
        ("trainer_sgd", "report params trainer", "version"),
        ("parse", "task", "version"),
        ("feeds_site", "task", "version"),
    ],
)
@pytest.mark.parametrize(("version", "message"), [(99, "version 99, which needs a newer gmcrf"), (0, "not valid")])
def test_a_record_is_called_newer_only_if_it_is(file, path, key, version, message):
    with pytest.raises(ModelFileError, match=message):
        gmcrf.loads(with_root(FOLDER / f"{file}.crf", lambda root: record(root, path).update({key: version})))


@pytest.mark.parametrize(("file", "path"), [("trainer_sgd", "report params trainer"), ("parse", "task")])
def test_an_unknown_trainer_or_task(file, path):
    with pytest.raises(ModelFileError, match=r"unknown (trainer|task) 'hologram'; if a newer gmcrf"):
        gmcrf.loads(with_root(FOLDER / f"{file}.crf", lambda root: record(root, path).update(name="hologram")))


def test_a_file_cannot_choose_where_training_writes():
    data = with_root(FOLDER / "columns.crf", lambda root: record(root, "report params").update(checkpoint="elsewhere"))
    with pytest.raises(ModelFileError, match=r"not valid.*'checkpoint'"):
        gmcrf.loads(data)


def test_a_key_without_an_entry_is_not_silently_lost():
    model = gmcrf.load(FOLDER / "parse.crf")
    model.task_ = SimpleNamespace(name="parse", beam=4, **vars(model.task_))
    with pytest.raises(ValueError, match="the task 'parse' has 'beam', which is not in its saved form"):
        model.to_bytes()
    model.task_ = SimpleNamespace(name="hologram")
    with pytest.raises(ValueError, match="cannot hold the task 'hologram'"):
        model.to_bytes()


def test_notes_in_the_report_are_kept():
    model = gmcrf.load(FOLDER / "columns.crf")
    model.report_ |= {"corpus": "news", "version": "3b"}
    assert gmcrf.loads(model.to_bytes()).report_ == model.report_
