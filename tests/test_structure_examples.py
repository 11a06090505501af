"""The examples of skip-chains, grids, pixels and layers learn small data, and reach their targets on real data."""

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(example, *arguments):
    return runpy.run_path(str(EXAMPLES / f"{example}.py"))["main"](*arguments)


def test_seminars_finds_the_fields_of_regular_announcements(tmp_path, capsys):
    for i, name in enumerate(["Ann Lee", "Bo Chen", "Cy Young", "Di Ross", "Ed Wood"] * 2):
        (tmp_path / f"{i}.txt").write_text(
            f"Who: <speaker>{name}</speaker>\n"
            f"Time: <stime>{i + 1} pm</stime> - <etime>{i + 2} pm</etime>\n"
            f"Place: <location>Hall {i}</location>\n\n"
            f"We welcome <speaker>{name}</speaker> this week.\n"
        )
    perfect = dict.fromkeys(["stime", "etime", "location", "speaker"], 100)
    assert run("seminars", tmp_path) == {"chain": perfect, "skip-chain": perfect, "all pairs": perfect}
    assert "speaker 100.0" in capsys.readouterr().out


@pytest.mark.parametrize("objective", ["likelihood", "piecewise", "pseudolikelihood"])
def test_snakes_numbers_straight_snakes(objective, tmp_path):
    across = [np.pad([[1, 2, 3]], [(1, 1), (left, 4 - left)]) for left in (1, 2, 3)]
    images = [*across, *(image.T for image in across)]
    colours = np.array([[0, 0, 255], [255, 0, 0], [0, 255, 0]])  # the ground, a snake across, a snake down
    arrays = {
        "shapes": [image.shape for image in images],
        "rgb": np.concatenate([colours[(image.ravel() > 0) * (1 + i // 3)] for i, image in enumerate(images)]),
        "labels": np.concatenate(images, axis=None),
    }
    path = tmp_path / "snakes.npz"
    np.savez(path, **{f"{part}_{name}": array for part in ("train", "test") for name, array in arrays.items()})
    assert run("snakes", path, objective) == 1


def test_ocr_reads_noisy_letters(tmp_path):
    random = np.random.default_rng(0)
    letters, labels = random.random((4, 128)) < 0.5, random.integers(4, size=120)
    pixels = (letters[labels] ^ (random.random((120, 128)) < 0.1)).astype(np.uint8)
    np.savez(tmp_path / "ocr.npz", pixels=pixels, labels=labels, lengths=[3] * 40, folds=np.arange(40) % 3)
    assert run("ocr", tmp_path / "ocr.npz") == 1


def test_joint_learns_both_layers_of_the_sample():
    results = run("joint", EXAMPLES / "sample/train.txt", EXAMPLES / "sample/test.txt")
    assert list(results) == ["cascade", "factorial"]
    assert all(accuracy > 0.6 and f1 > 0.5 for accuracy, f1 in results.values())


def test_ocr_reaches_its_target(data):
    assert run("ocr", data / "graphs/ocr_letters.npz") >= 0.79


def test_snakes_reaches_its_target(data):
    assert run("snakes", data / "graphs/snakes.npz") >= 0.99


def test_entities_and_relations_are_better_joint_than_apart():
    results = run("relations", 300)
    assert all(joint > apart + 2 for joint, apart in zip(results["joint"], results["apart"]))
