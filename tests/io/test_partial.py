import io

import pytest

import gmcrf


def labels(text, **options):
    return gmcrf.read(io.BytesIO(text.encode()), **options)[1]


def test_marks_among_span_tags_need_no_option():
    assert labels("a B-X\nb ?\nc B-X|O\n") == [["B-X", None, {"B-X", "O"}]]


def test_marks_among_plain_tags_are_labels_unless_named():
    text = "a N\n? ?\nc N|V\n| |\n"
    assert labels(text) == [["N", "?", "N|V", "|"]]
    assert labels(text, unknown="?", either="|") == [["N", None, {"N", "V"}, "|"]]
    assert labels("a N/V\nb *\n", unknown="*", either="/") == [[{"N", "V"}, None]]


def test_a_blank_part_of_speech_is_unknown_but_blank_features_are_a_label():
    text = "1\ta\ta\tDET\t_\tA=1|B=2\t2\tdet\t_\t_\n2\tb\tb\t_\t_\t_\t0\troot\t_\t_\n"
    assert labels(text) == [["DET", None]]
    assert labels(text, label="FEATS") == [["A=1|B=2", "_"]]


@pytest.mark.parametrize("label", ["N|", "N|?"])
def test_a_broken_set_is_refused(label):
    with pytest.raises(gmcrf.DataError, match="empty or unknown member"):
        labels(f"a {label}\n", unknown="?", either="|")
