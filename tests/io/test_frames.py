"""DataFrames and Datasets give what the same lists give, or an error that names the way in."""

import io
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import gmcrf

TEXTS = ["Ada Lind moved to Oslo", "the ferry took Bo", "NA left Lima"] * 2
SPANS = [[(0, 8, "P"), (18, 22, "L")], [(15, 17, "P")], [(8, 12, "L")]] * 2
X = [text.split() for text in TEXTS]
Y = [tags.split() for tags in ("B-P I-P O O B-L", "O O O B-P", "O O B-L")] * 2
POS = [["N" if word[0].isupper() else "V" for word in words] for words in X]
NAMES = ["O", "B-P", "I-P", "B-L"]
NUMBERS = [list(map(NAMES.index, tags)) for tags in Y]
DICTS = [[{"start": start, "end": end, "label": label} for start, end, label in spans] for spans in SPANS]

LISTS = pd.DataFrame({"id": range(6), "text": TEXTS, "tokens": X, "pos": POS, "ner_tags": Y})
ROWS = pd.DataFrame({"Sentence #": range(6), "Word": X, "POS": POS, "Tag": Y}).explode(["Word", "POS", "Tag"])
FIRSTS = ~ROWS["Sentence #"].duplicated().to_numpy()
SPARSE = ROWS.assign(**{"Sentence #": np.where(FIRSTS, "Sentence: " + ROWS["Sentence #"].astype(str), None)})
TABLES = {
    "lists": LISTS,
    "arrays": LISTS.assign(tokens=list(map(np.array, X)), ner_tags=list(map(np.array, Y))),
    "rows": ROWS,
    "categories": ROWS.astype("category"),
    "sparse": SPARSE,
    "sparse, nullable": SPARSE.convert_dtypes(),
    "sparse, from CSV": pd.read_csv(io.StringIO(SPARSE.to_csv(index=False)), keep_default_na=False),
    "numbers that start again": ROWS.assign(**{"Sentence #": ROWS["Sentence #"] % 2}),
    "documents": ROWS.assign(**{"doc_id": ROWS["Sentence #"] // 2, "Sentence #": (ROWS["Sentence #"] + 1) // 2}),
    "words called text": ROWS.rename(columns={"Word": "text"}),
    "the sentence's text": ROWS.assign(sentence=[TEXTS[i] for i in ROWS["Sentence #"]]).drop(columns="Sentence #"),
}


@pytest.fixture(scope="module")
def model():
    return gmcrf.tagger().fit(X, Y)


@pytest.mark.parametrize("name", TABLES)
def test_a_table_serves_as_the_lists_do(model, name):
    table = TABLES[name]
    assert gmcrf.read_frame(table) == (X, Y)
    assert gmcrf.tagger().fit(table, X_dev=table).history_[-1]["dev"] == 1
    assert gmcrf.tagger().fit(table).weights() == model.weights()
    assert model.predict(table) == model.predict(table.iloc[:, :-1] if name == "rows" else table) == Y
    assert model.evaluate(table) == model.evaluate(table, Y) == model.evaluate(X, Y) and model.score(table) == 1


CSV_FILES = {
    "blank rows": "Word,NE\n" + ",\n".join("".join(map("{},{}\n".format, *pair)) for pair in zip(X, Y)) + ",\n",
    "token numbers": ROWS.assign(id=ROWS.groupby(level=0).cumcount() + 1)[["id", "Word", "Tag"]].to_csv(index=False),
    "sentence ids": ROWS.drop(columns="POS").set_axis(["id", "token", "class"], axis=1).to_csv(index=False),
    "other names": ROWS.drop(columns="POS").set_axis(["tweet_id", "tok", "gold"], axis=1).to_csv(index=False),
    "several layers": ROWS.set_axis(["sent", "form", "pos_tag", "ner_tag"], axis=1).to_csv(index=False),
}


@pytest.mark.parametrize("missing", [[], [""]])
@pytest.mark.parametrize("name", CSV_FILES)
def test_a_frame_from_csv_is_read_as_the_file_is(name, missing):
    table = pd.read_csv(io.StringIO(CSV_FILES[name]), keep_default_na=False, na_values=missing)
    assert gmcrf.read_frame(table) == (X, Y)
    assert gmcrf.read_frame(table, label=False)[0] == X
    assert gmcrf.read(io.BytesIO(CSV_FILES[name].encode()))[1] == Y


def test_columns_serve_as_the_lists_do(model):
    for table in (LISTS, TABLES["arrays"]):
        assert gmcrf.tagger().fit(table.tokens, table.ner_tags).weights() == model.weights()
        assert gmcrf.tagger().fit(table, table.ner_tags).weights() == model.weights()
        assert gmcrf.evaluate(table.ner_tags, model.predict(table.tokens))["f1"] == 1
    assert model.spans(LISTS) == model.predict(LISTS.text) == model.spans(TEXTS)


@pytest.mark.parametrize("spans", [SPANS, DICTS, [{"entities": spans} for spans in SPANS]])
def test_texts_with_spans(spans):
    table = pd.DataFrame({"doc_id": 1, "tokens": X, "text": TEXTS, "label": "news", "entities": spans})
    model = gmcrf.tagger().fit(table)
    assert model.weights() == gmcrf.tagger().fit(TEXTS, SPANS).weights()
    assert model.weights() == gmcrf.tagger().fit(table.text, table.entities).weights()
    assert gmcrf.evaluate(table.entities, model.predict(table))["f1"] == model.score(table) == 1


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (ROWS.set_axis(list("swpt"), axis=1), {"inputs": ["w", "t"], "label": "p", "sentence": "s"}),
        (LISTS, {"inputs": ["tokens", "ner_tags"], "label": "pos"}),
    ],
)
def test_a_model_remembers_the_chosen_columns(table, options):
    inputs, labels = gmcrf.read_frame(table, **options)
    assert inputs == [list(zip(*pair)) for pair in zip(X, Y)] and labels == POS
    model = gmcrf.loads(gmcrf.tagger().fit(inputs, labels, table).partial_fit(table).to_bytes())
    assert model.predict(table.drop(columns=options["label"])) == POS and model.score(table) == 1


def test_numbered_and_unknown_tags():
    assert gmcrf.read_frame({"tokens": X, "tags": NUMBERS}) == (X, NUMBERS)
    assert gmcrf.read_frame({"tokens": X, "tags": NUMBERS}, names=NAMES) == (X, Y)
    assert gmcrf.read_frame(ROWS.assign(Tag=np.concatenate(NUMBERS)), names=NAMES) == (X, Y)
    assert gmcrf.read_frame({"words": X[2:3], "tags": [[-100, -1, 3]]}, names=NAMES)[1] == [[None, None, "B-L"]]
    assert gmcrf.read_frame({"words": X[2:3], "tags": [["?", "O|B-P", "O"]]})[1] == [[None, {"O", "B-P"}, "O"]]
    with pytest.raises(gmcrf.DataError, match="the label 3 has no name"):
        gmcrf.read_frame({"tokens": X, "tags": NUMBERS}, names=NAMES[:3])


MISTAKES = {
    "could each hold the labels.*label=NAME": (LISTS.rename(columns={"pos": "labels"}),),
    "known to hold the labels": (LISTS[["id", "tokens"]],),
    "known to hold the labels of 'tokens'": (LISTS[["tokens"]].assign(label="news"),),
    "known to hold the words.*inputs=NAME": (ROWS.set_axis(range(4), axis=1),),
    "each row is a token.*sentence=NAME": (ROWS[["Word", "Tag"]],),
    "holds texts, but 'label' one value": (pd.DataFrame({"text": TEXTS, "label": "news"}),),
    "keep each sentence's rows together": (ROWS.sample(frac=1, random_state=0),),
    "no value in row 9.*keep_default_na": (pd.read_csv(io.StringIO(ROWS.to_csv(index=False))),),
    "'Tag' has no value in row 2": (ROWS.replace("O", None),),
    "'Tag' is blank in row 2": (ROWS.replace("O", ""),),
    "literal_eval": (pd.read_csv(io.StringIO(LISTS.to_csv())),),
    "labels holds strings that spell lists": (LISTS.tokens.map(str), LISTS.ner_tags.map(str)),
    "row 0: 'ner_tags' must hold a tag for each": (LISTS.assign(ner_tags=Y[::-1]),),
    "a row for each token, use X, y = gmcrf.read_frame": (ROWS.Word, ROWS.Tag),
    "the inputs are span tags": (LISTS.ner_tags, LISTS.tokens),
    "X_dev": (LISTS, LISTS),
    "split both into lists": (LISTS[["text"]].assign(sentence_id=1, tags=list(map(" ".join, Y))),),
    "no rows": (LISTS[:0],),
    "is a dict": ({"train": LISTS},),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named(cause):
    with pytest.raises(gmcrf.DataError, match=cause):
        gmcrf.tagger().fit(*MISTAKES[cause])


def test_a_table_is_not_one_input(model):
    with pytest.raises(gmcrf.DataError, match="pass its column of words"):
        model.predict_single(ROWS[:5])


class Column(Sequence):
    """What gmcrf uses of a lazy column of Hugging Face's."""

    def __init__(self, source, name):
        self.source, self.column_name = source, name

    def __getitem__(self, key):
        return self.source.data[self.column_name][key]

    def __len__(self):
        return len(self.source.data[self.column_name])


class Dataset:
    def __init__(self, data, features):
        self.data, self.features, self.column_names = data, features, list(data)

    def __getitem__(self, name):
        return Column(self, name)


@pytest.fixture(params=["stand-in", "datasets"])
def dataset(request):
    """Makes a dataset whose one column has these ClassLabel names, in a list or in dicts of spans."""

    def make(data, column, names, in_spans=False):
        if request.param == "stand-in":
            classes = SimpleNamespace(names=names)
            item = {"start": None, "end": None, "label": classes} if in_spans else classes
            return Dataset(data, dict.fromkeys(data) | {column: SimpleNamespace(feature=item)})
        datasets = pytest.importorskip("datasets")
        classes, number = datasets.ClassLabel(names=names), datasets.Value("int64")
        item = {"start": number, "end": number, "label": classes} if in_spans else classes
        return datasets.Dataset.from_dict(data).cast_column(column, datasets.List(item))

    return make


def test_a_dataset_has_its_classes_named(model, dataset):
    ds = dataset({"id": list("abcdef"), "tokens": X, "ner_tags": NUMBERS}, "ner_tags", NAMES)
    for arguments in [(ds,), (ds["tokens"], ds["ner_tags"]), (ds, ds["ner_tags"])]:
        assert gmcrf.tagger().fit(*arguments).weights() == model.weights()
        assert model.score(*arguments) == 1
    assert model.predict(ds) == model.predict(ds["tokens"], allowed=ds["ner_tags"]) == Y
    assert model.distribution(ds).log_probability(ds["ner_tags"]).tolist() == model.log_likelihood(X, Y).tolist()
    gmcrf.write(ds["tokens"], ds["ner_tags"], output := io.BytesIO(), "huggingface")
    assert gmcrf.read(io.BytesIO(output.getvalue()))[1] == Y
    assert gmcrf.evaluate(ds["ner_tags"], Y)["scheme"] == "IOB2"
    numbered = gmcrf.tagger().fit(X, NUMBERS)
    assert numbered.score(ds) == numbered.score(ds["tokens"], ds["ner_tags"]) == 1
    assert gmcrf.evaluate(ds["ner_tags"], NUMBERS)["accuracy"] == 1
    assert numbered.partial_fit(ds).classes_ == [1, 2, 0, 3]


def test_a_dataset_of_spans(dataset):
    numbered = [[span | {"label": "LP".index(span["label"])} for span in spans] for spans in DICTS]
    assert gmcrf.read_frame(dataset({"text": TEXTS, "spans": numbered}, "spans", ["L", "P"], True)) == (TEXTS, DICTS)
    by_field = [{key: [span[key] for span in spans] for key in spans[0]} for spans in DICTS]
    assert gmcrf.read_frame({"text": TEXTS, "spans": by_field}) == (TEXTS, DICTS)
    assert gmcrf.evaluate(pd.Series(by_field), SPANS)["f1"] == 1
