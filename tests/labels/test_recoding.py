import itertools
import random

import numpy as np
import pytest

from gmcrf.data.arrays import offsets_from
from gmcrf.errors import DataError
from gmcrf.labels.recoding import Recoding
from gmcrf.labels.schemes import SCHEMES, spans

PREFIXES = {"IO": "I", "IOB1": "BI", "IOB2": "BI", "IOE1": "IE", "IOE2": "IE"}
PREFIXES |= {"IOBES": "BIES", "BILOU": "BILU", "BMES": "BMES", "IOBS": "BIS", "IOBE": "BIE", "BME": "BME"}


def all_classes(scheme):
    return ["O", *(f"{prefix}-{kind}" for kind in "XY" for prefix in PREFIXES[scheme])]


def write(segments, scheme):
    """The labels of consecutive (type, length) segments. The type None is outside."""
    labels = []
    kinds = [None, *(kind for kind, _ in segments), None]
    for before, (kind, length), after in zip(kinds, segments, kinds[2:]):
        letters = ["M" if scheme in ("BMES", "BME") else "I"] * length
        if scheme == "IOB2" or (scheme == "IOB1" and before == kind):
            letters[0] = "B"
        if scheme == "IOE2" or (scheme == "IOE1" and after == kind):
            letters[-1] = "E"
        if scheme == "IOBS":
            letters[0] = "S" if length == 1 else "B"
        if scheme in ("IOBE", "BME"):
            letters[-1], letters[0] = "E", "B"
        if len(PREFIXES[scheme]) == 4:
            begin, _, end, single = PREFIXES[scheme]
            letters = [single] if length == 1 else [begin, *letters[2:], end]
        labels += [f"{letter}-{kind}" if kind else "O" for letter in letters]
    return tuple(labels)


def segmentations(length):
    if length == 0:
        yield []
    for size in range(1, length + 1):
        for kind, rest in itertools.product([None, "X", "Y"], list(segmentations(length - size))):
            yield [(kind, size), *rest]


def well_formed(scheme, length):
    return {write(segments, scheme) for segments in segmentations(length)}


def paths(recoding, mask):
    """Every allowed state path through a (tokens, states) mask."""
    found = [(s,) for s in np.flatnonzero(mask[0] & recoding.allowed_start)]
    for row in mask[1:]:
        found = [(*path, s) for path in found for s in np.flatnonzero(row & recoding.allowed_pairs[path[-1]])]
    return [path for path in found if recoding.allowed_end[path[-1]]]


def labels_of(recoding, path):
    return tuple(recoding.classes[recoding.label_of[state]] for state in path)


def encode(classes, sequences, scheme):
    """The recoding and each sequence's state mask, for tokens given as lists of allowed labels."""
    tokens = [token for sequence in sequences for token in sequence]
    codes = np.array([classes.index(token[0]) if len(token) == 1 else -1 for token in tokens], np.int32)
    mask = np.array([[label in token for label in classes] for token in tokens])
    offsets = offsets_from(map(len, sequences))
    recoding = Recoding.covering(classes, codes, offsets, scheme, mask)
    states, state_mask = recoding.encode(codes, offsets, mask)
    assert states.dtype == np.int32
    assert (state_mask is None) == (states >= 0).all()
    settled = states[:, None] == np.arange(len(recoding.names))
    if state_mask is None:
        state_mask = settled
    assert (state_mask == settled)[states >= 0].all()
    assert (state_mask[states < 0].sum(axis=1) > 1).all()
    return recoding, np.split(state_mask, offsets[1:-1])


def test_the_state_order_is_fixed():
    recoding = Recoding(["I-NP", "O", "B-PP", "B-NP"], "IOB2")
    assert recoding.names == ["I-NP (inside)", "I-NP (end)", "O", "B-PP", "B-NP (begin)", "B-NP (single)"]
    assert recoding.label_of.tolist() == [0, 0, 1, 2, 3, 3]
    assert (recoding.kinds, recoding.kind_of.tolist()) == (["NP", "PP"], [0, 0, -1, 1, 0, 0])
    assert recoding.opens.tolist() == [False, False, False, True, True, True]
    assert recoding.closes.tolist() == [False, True, False, True, False, True]
    four = ["I (begin)", "I (inside)", "I (end)", "I (single)"]
    assert Recoding(["I"], "IO").names == four
    assert Recoding(["B", "I"], "IOB1").names == ["B (begin)", "B (single)", *four]
    assert Recoding(["I", "E"], "IOE1").names == [*four, "E (end)", "E (single)"]
    assert Recoding(["I", "E"], "IOE2").names == ["I (begin)", "I (inside)", "E (end)", "E (single)"]
    assert Recoding(["S", "M", "B", "E"], "BMES").names == ["S", "M", "B", "E"]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_paths_match_well_formed_labellings_one_to_one(scheme):
    rng, everything = random.Random(0), all_classes(scheme)
    expected = {length: well_formed(scheme, length) for length in range(1, 5)}
    for size in [*range(len(everything) + 1)] * 3:
        classes = rng.sample(everything, size)
        recoding = Recoding(classes, scheme)
        assert recoding.classes[:size] == classes
        assert set(recoding.label_of) == set(range(len(recoding.classes)))
        assert Recoding(recoding.classes, scheme).names == recoding.names
        was_enough = all(any(set(y) <= set(classes) for y in ys) for ys in expected.values())
        assert (recoding.classes == classes) == was_enough
        for length, labellings in expected.items():
            free = np.ones((length, len(recoding.names)), bool)
            ours = sorted(labels_of(recoding, path) for path in paths(recoding, free))
            assert ours
            assert ours == sorted(y for y in labellings if set(y) <= set(recoding.classes))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_any_gold_is_encoded_with_its_lenient_spans(scheme):
    rng = random.Random(1)
    for _ in range(100):
        classes = rng.sample(all_classes(scheme), rng.randint(1, 3))
        offsets = offsets_from(rng.randrange(6) for _ in range(4))
        codes = np.array(rng.choices(range(len(classes)), k=offsets[-1]), np.int32)
        recoding = Recoding.covering(classes, codes, offsets, scheme)
        states, mask = recoding.encode(codes, offsets)
        assert mask is None
        expected = spans(classes, codes, offsets, scheme)
        assert np.flatnonzero(recoding.opens[states]).tolist() == expected.start.tolist()
        assert (np.flatnonzero(recoding.closes[states]) + 1).tolist() == expected.end.tolist()
        assert recoding.kind_of[states[expected.start]].tolist() == expected.kind.tolist()
        for path in filter(len, np.split(states, offsets[1:-1])):
            assert paths(recoding, np.eye(len(recoding.names), dtype=bool)[path])


@pytest.mark.parametrize("scheme", SCHEMES)
def test_masks_admit_exactly_the_well_formed_completions(scheme):
    rng, classes = random.Random(2), all_classes(scheme)
    labellings = {length: sorted(well_formed(scheme, length)) for length in range(1, 6)}

    def blurred(label):
        return rng.choice([[label], [label], classes, sorted({label, *rng.sample(classes, 2)})])

    sequences = [list(map(blurred, rng.choice(labellings[rng.randint(1, 5)]))) for _ in range(200)]
    recoding, masks = encode(classes, sequences, scheme)
    for tokens, mask in zip(sequences, masks):
        expected = [y for y in labellings[len(tokens)] if all(map(list.__contains__, tokens, y))]
        admitted = paths(recoding, mask)
        assert sorted(labels_of(recoding, path) for path in admitted) == expected
        assert [set(np.flatnonzero(row)) for row in mask] == [set(states) for states in zip(*admitted)]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_any_partial_gold_keeps_a_path_and_its_types(scheme):
    rng = random.Random(3)
    for _ in range(100):
        classes = rng.sample(all_classes(scheme), 3)
        sequences = [[rng.sample(classes, rng.choice([1, 1, 2, 3])) for _ in range(rng.randrange(6))] for _ in range(3)]
        recoding, masks = encode(classes, [*sequences, [classes]], scheme)
        for tokens, mask in zip(sequences, masks):
            assert not tokens or paths(recoding, mask)
            for token, row in zip(tokens, mask):
                kinds = {label[2:] for label in labels_of(recoding, np.flatnonzero(row))}
                assert len(token) == 3 or kinds <= {label[2:] for label in token}


@pytest.mark.parametrize(
    ("scheme", "text", "expected"),
    [
        ("IOB2", "O I-X ? B-Y", ["O B-X B-X B-Y", "O B-X B-Y B-Y", "O B-X I-X B-Y", "O B-X O B-Y"]),
        ("IOB2", "O I-X/I-Y O", ["O B-X O", "O B-Y O"]),
        ("IOB1", "B-X O ? B-Y", ["I-X O I-Y B-Y"]),
        ("IOBES", "B-X O B-Y ?", ["S-X O B-Y E-Y"]),
        ("IOBES", "B-X B-X/S-Y E-X", ["S-X B-X E-X"]),
    ],
)
def test_ill_formed_partial_gold_is_repaired(scheme, text, expected):
    classes = all_classes(scheme)
    tokens = [classes if token == "?" else token.split("/") for token in text.split()]
    recoding, [mask] = encode(classes, [tokens], scheme)
    admitted = sorted(" ".join(labels_of(recoding, path)) for path in paths(recoding, mask))
    assert admitted == expected


def test_only_covering_adds_the_labels_for_repairs():
    gold = np.array([0, 1], np.int32), offsets_from([2])
    assert Recoding.covering(["O", "I-X"], *gold, "IOB2").classes == ["O", "I-X", "B-X"]
    assert Recoding.covering(["O", "I-X"], *gold, "IOBES").classes == ["O", "I-X", "S-X"]
    with pytest.raises(DataError, match="needs the label 'B-X'"):
        Recoding(["O", "I-X"], "IOB2").encode(*gold)


@pytest.mark.parametrize("label", ["E-X", "NN", "", 3])
def test_a_label_must_fit_the_scheme(label):
    with pytest.raises(DataError, match=f"{label!r} does not fit the IOB2"):
        Recoding(["O", label], "IOB2")
