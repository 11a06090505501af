"""Tables and files give what X and y give."""

import pytest

import gmcrf
from gmcrf.improve import calibrate, choose_threshold, cross_validate, find_errors, find_suspects, reliability, select
from tests.improve.names import as_columns, examples, overconfident

pandas = pytest.importorskip("pandas")


def table_of(layout, X, y):
    """Five sequences make a document."""
    if layout == "rows":
        rows = [(i // 5, i, word, tag) for i, pair in enumerate(zip(X, y)) for word, tag in zip(*pair)]
        return pandas.DataFrame(rows, columns=["doc_id", "sentence_id", "word", "tag"])
    names = ("text", "spans") if layout == "texts" else ("tokens", "ner_tags")
    return pandas.DataFrame({"doc_id": [i // 5 for i in range(len(X))], names[0]: X, names[1]: y})


@pytest.mark.parametrize("layout", ["rows", "lists", "texts"])
def test_a_table_is_read_as_fit_reads_it(layout):
    form = "texts" if layout == "texts" else "tokens"
    (X, y), model = examples(form, 1, 100), overconfident(form)
    table = table_of(layout, X, y)
    assert find_errors(model, table) == find_errors(model, X, y)
    assert calibrate(overconfident(form), table) == calibrate(model, X, y) == reliability(model, table)
    assert choose_threshold(model, table, precision=0.7) == choose_threshold(model, X, y, 0.7)
    assert select(model, table, 5, exclude=table_of(layout, X[:50], y[:50])) == select(model, X, 5, exclude=X[:50])


@pytest.mark.parametrize("layout", ["rows", "lists", "texts"])
def test_the_documents_of_a_table_stay_whole(layout):
    X, y = examples("texts" if layout == "texts" else "tokens", 1, 20)
    table, groups, recipe = table_of(layout, X, y), [i // 5 for i in range(20)], gmcrf.tagger(n_jobs=1)
    expected = cross_validate(recipe, X, y, folds=2, groups=groups)
    renamed = table.rename(columns={"doc_id": "author"})
    assert expected["folds"] == cross_validate(recipe, table, folds=2)["folds"]
    assert expected["folds"] == cross_validate(recipe, renamed, folds=2, groups="author")["folds"]
    assert find_suspects(table, folds=2, n_jobs=1) == find_suspects(X, y, folds=2, groups=groups, n_jobs=1)


def test_calibration_reads_a_file(tmp_path):
    X, y = examples("tokens", 1, 100)
    (tmp_path / "dev.txt").write_text(as_columns(X, y))
    assert calibrate(overconfident(), tmp_path / "dev.txt") == calibrate(overconfident(), X, y)
    with pytest.raises(TypeError, match="unexpected keyword 'c2'"):
        calibrate(overconfident(), X, y, c2=1)
    with pytest.raises(TypeError, match=r"write precision=0\.9"):
        choose_threshold(overconfident(), tmp_path / "dev.txt", 0.9)
