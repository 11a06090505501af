"""The recipes for images, tables and networks. docs/tutorials/recipes.md checks that each one learns."""

import csv
import io

import numpy as np
import pytest
from sklearn.base import clone

import gmcrf
from gmcrf import DataError
from gmcrf.io.csv_tables import write_csv
from gmcrf.tasks import networks, segmentation, sequences, tables

SHEET = [["Area", "2019", "2020"], [], ["North", "1", ""], ["South", "2.5", "4"], ["Total", "3.5", "4"]]
CELLS = [["head"] * 3, [], ["name", "data", None], ["name", "data", "data"], ["name", "sum", "sum"]]


@pytest.fixture(scope="module")
def labeller():
    return tables.train([SHEET], [CELLS], c2=0.1)


@pytest.mark.parametrize("step", [1, 3, 50])
@pytest.mark.parametrize("channels", [(), (1,), (3,), (6,)])
def test_images_of_any_size_and_depth_are_segmented(step, channels):
    masks = [np.where(np.tri(*shape), "low", "high") for shape in [(7, 5), (1, 4), (1, 1)]]
    images = [np.multiply.outer(mask == "low", np.ones(channels)) for mask in masks]
    model = gmcrf.loads(segmentation.train(images, masks, step=step, c2=0.1).to_bytes())
    for image, mask in zip(images, masks):
        np.testing.assert_allclose(segmentation.probabilities(model, image).sum(axis=2), np.ones(mask.shape), atol=1e-5)
    assert step > 1 or np.array_equal(segmentation.segment(model, images[0]), masks[0])


def test_features_do_not_depend_on_the_range_of_the_pixels():
    image = np.random.default_rng(0).integers(256, size=(9, 11, 3), dtype=np.uint8)
    np.testing.assert_allclose(segmentation.features(image), segmentation.features(image / 255), atol=1e-4)


def test_masked_pixels_are_not_learnt_from():
    mask = np.ma.masked_equal(np.arange(16).reshape(4, 4) % 3, 2)
    assert segmentation.train([mask.data], [mask], step=1).classes_ == [0, 1]


def striped(rows):
    """An image, and its mask with a line along each of these rows."""
    mask = np.zeros((18, 12), int)
    mask[rows] = 1
    return mask + np.random.default_rng(0).normal(0, 0.05, mask.shape), mask


def test_the_step_outlasts_any_new_fit():
    image, mask = striped(slice(4, 12))
    model, (X, y) = segmentation.train([image], [mask], step=2), segmentation.examples([image], [mask], step=2)
    for refit in (
        lambda model: model.partial_fit(X, y),
        lambda model: model.tune(X, y, X, y, c1=[0], c2=[1]),
        lambda model: clone(model).fit(X, y),
        lambda model: segmentation.update(model, [image], [mask]),
    ):
        model = gmcrf.loads(refit(model).to_bytes())
        assert segmentation.step_of(model) == 2
        assert np.array_equal(segmentation.segment(model, image), mask)


def test_tuning_finds_the_step_that_the_detail_needs():
    image, mask = striped([3, 9, 14])
    model = segmentation.tune([image], [mask], [image], [mask], steps=[3, 1, 2], c2=[100, 0.1])
    assert (segmentation.step_of(model), len(model.search_)) == (1, 2)


def test_scribbles_that_miss_the_middles_of_squares_are_learnt_from():
    rows, columns = np.indices((30, 30))
    mask = np.hypot(rows - 15, columns - 15) < 10
    image = mask + np.random.default_rng(0).normal(0, 0.3, mask.shape)
    scribbles = np.ma.array(mask, mask=(rows != 15) & (columns != 15))
    assert (segmentation.segment(segmentation.train([image], [scribbles]), image) == mask).mean() > 0.9


def test_a_thin_class_that_misses_the_middles_of_squares_is_learnt():
    image, mask = striped([3, 14])
    predicted = segmentation.segment(segmentation.train([image], [mask]), image)
    assert predicted[[3, 14]].all() and not predicted[[0, 8, 9, 17]].any()
    with pytest.warns(gmcrf.DataWarning, match="has the label 0; use a smaller step"):
        segmentation.train([image], [mask], step=18)


@pytest.mark.parametrize("classes", [(1, "a"), ((0, 1), (1, 0)), (("a",), ("a", "b"))])
def test_labels_of_any_kind_come_back_as_they_were(classes):
    network, labels = gmcrf.Network(np.eye(2), []), list(classes)
    assert networks.classify(networks.train(network, labels), network).tolist() == labels
    model = segmentation.train([[[0, 1]]], [[labels]], step=1, c2=0.01)
    assert segmentation.segment(model, [[0, 1]]).tolist() == [labels]


@pytest.mark.parametrize("name", ["NA", "NaT"])
def test_the_missing_values_of_pandas_are_unknown(name):
    pandas = pytest.importorskip("pandas")
    missing = getattr(pandas, name)
    labels, network = ["b", missing, "a"], gmcrf.Network(np.eye(3), [(0, 1)])
    for known in (labels, pandas.Series(labels, dtype=object), pandas.array(["b", None, "a"], "string")):
        model = networks.train(network, known)
        assert model.classes_ == ["a", "b"]
        assert networks.classify(model, network, known)[[0, 2]].tolist() == ["b", "a"]
    assert segmentation.train([[[0, 1, 2]]], [[labels]], step=1).classes_ == ["a", "b"]
    model = tables.train([[["x", "y", "z", missing]]], [[[*labels, missing]]])
    assert model.classes_ == ["b", "a"] and tables.label(model, [["x", missing]]) == [["b", None]]
    with pytest.raises(DataError, match="needs one class"):
        sequences.train([["x"]], [missing])


def test_rows_may_be_dicts():
    rows = [{"area": "North", "sales": "1"}, {"sales": "2", "area": "South"}, {"sales": "3"}]
    labels = [{"sales": "data", "area": "name"}, {"area": "name", "sales": "data"}, {"sales": "data"}]
    assert list(tables.network(rows)[0]) == list(tables.network([["North", "1"], ["South", "2"], ["", "3"]])[0])
    assert tables.label(tables.train([rows], [labels]), rows) == labels


def test_labels_of_cells_are_stripped():
    assert tables.train([[["a", "b", "c"]]], [[["data", " data ", " "]]]).classes_ == ["data"]


def test_cells_are_joined_across_gaps_and_sums_are_seen():
    graph, places = tables.network(SHEET)
    joined = {(places[first], places[second]) for first, second in graph.edges}
    assert {((0, 2), (3, 2)), ((2, 0), (2, 1))} < joined and len(joined) == 15
    assert [place for place, facts in zip(places, graph) if "down number sum of previous" in facts] == [(4, 1)]


def test_any_table_gets_labels_in_its_own_shape(labeller):
    assert tables.label(labeller, SHEET) == CELLS
    for table in ([], [[]], [["", None, float("nan")]], [[0, "1e999", "1.2.3", "٣", "9" * 500, "(1,2)"]]):
        labels = tables.label(labeller, table)
        assert [[label is not None for label in row] for row in labels] == [[len(row) > 3] * len(row) for row in table]


def test_a_label_of_zero_is_known_and_a_blank_is_not():
    assert sorted(tables.train([[["a", "b", "c"]]], [[[0, "", 1]]]).classes_) == [0, 1]


def test_a_csv_file_is_labelled(labeller, tmp_path):
    source, output = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_bytes('Area;"two\r\nlines"\r\n\r\nSüd;=1+1\r\n'.encode("cp1252"))
    tables.label_csv(labeller, source, output, "cp1252", ";")
    with output.open(encoding="utf-8", newline="") as file:
        cells = [row[:3] for row in csv.reader(file)][1:]
    assert cells == [["1", "1", "Area"], ["1", "2", "two\r\nlines"], ["3", "1", "Süd"], ["3", "2", "'=1+1"]]
    with pytest.raises(DataError, match=r"in\.csv"):
        tables.label_csv(labeller, source, source, "cp1252")
    assert source.read_bytes().startswith(b"Area;")


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    formulas, others = ["=A1", "+A1", "-1+A1", "@A1", " =A1", "\tA1", "\rA1"], ["-5", "+1.5e3", "a=b", 'a",=b']
    write_csv(tmp_path / "out.csv", [formulas, others])
    assert tables.read_csv(tmp_path / "out.csv") == [[f"'{text}" for text in formulas], others]


def test_known_labels_are_kept():
    network, known = gmcrf.Network(np.ones((4, 1)), [(0, 1), (1, 2), (2, 3)]), ["b", "a", "b", None]
    assert networks.classify(networks.train(network, known), network, known).tolist() == ["b", "a", "b", "a"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: segmentation.train([np.ones((2, 3))], [np.ones((3, 2))]), r"must have the shape \(2, 3\)"),
        (lambda: segmentation.train([np.ones((2, 3))], []), "1 images and 0 masks"),
        (lambda: segmentation.train(["horse.png"], [np.ones((3, 2))]), "image 0 must be an array"),
        (lambda: segmentation.train([np.ones((2, 3))], [np.ones((2, 3))], step=0), "step"),
        (
            lambda: segmentation.train([np.ones((2, 3)), np.ones((2, 3, 3))], np.ones((2, 2, 3))),
            r"image 1 has 3 channels \(RGB\), but image 0 has 1 channel \(grey\)",
        ),
        (
            lambda: segmentation.segment(segmentation.train([np.ones((2, 3, 3))], [np.ones((2, 3))]), np.ones((2, 3))),
            r"1 channel \(grey\), but the training images have 3",
        ),
        (lambda: tables.train([SHEET], [CELLS[:-1]]), r"table 0: .* \(4, 0\)"),
        (lambda: tables.train([SHEET], []), "1 tables but 0"),
        (lambda: tables.train(SHEET, CELLS), "a list of rows"),
        (lambda: tables.network("sheet.csv"), "read_csv"),
        (lambda: tables.read_csv(io.BytesIO(b'a,b\n"c,d')), "line 2"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
