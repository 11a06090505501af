"""The recipes for images, tables and networks. docs/tutorials/recipes.md checks that each one learns."""

import csv
import io

import numpy as np
import pytest

import gmcrf
from gmcrf import DataError
from gmcrf.io.csv_tables import write_csv
from gmcrf.tasks import networks, segmentation, tables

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
