"""The spaCy component."""

import os
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import gmcrf

spacy = pytest.importorskip("spacy")

from spacy.tokens import Doc, Span  # noqa: E402
from spacy.training import Example  # noqa: E402

from gmcrf.compat.spacy.tokens import read_docs  # noqa: E402

ROOT = Path(__file__).parents[2]
WORDS = [["Ada", "Lee", "saw", "Lima", "."], ["Then", "Bo", "left", "Oslo", "."], ["It", "rains", "."]] * 4
NAMES = [["B-PER", "I-PER", "O", "B-LOC", "O"], ["O", "B-PER", "O", "B-LOC", "O"], ["O", "O", "O"]] * 4
TAGS = [["PROPN", "PROPN", "VERB", "PROPN", "PUNCT"], ["ADV", "PROPN", "VERB", "PROPN", "PUNCT"]]
TAGS = [*TAGS, ["PRON", "VERB", "PUNCT"]] * 4
TEXT = "Ada Lee saw Lima. Then Bo left Oslo."
ENTITIES = [("Ada Lee", "PER"), ("Lima", "LOC"), ("Bo", "PER"), ("Oslo", "LOC")]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    rows = ("".join(f"{' '.join(row)}\n" for row in zip(*sentence)) for sentence in zip(WORDS, TAGS, NAMES))
    (folder / "train.txt").write_text("\n".join(rows))
    data = {
        "names": (WORDS, NAMES),
        "tags": (WORDS, TAGS),
        "runs": (WORDS, [[label[-3:] for label in labels] for labels in NAMES]),
        "columns": gmcrf.read(folder / "train.txt"),
        "documents": ([gmcrf.Document(WORDS[:3])] * 4, [[*NAMES[0], *NAMES[1], *NAMES[2]]] * 4),
        "texts": ([TEXT] * 4, [[(0, 7, "PER"), (12, 16, "LOC"), (23, 25, "PER"), (31, 35, "LOC")]] * 4),
    }
    for name, (X, y) in data.items():
        gmcrf.tagger().fit(X, y).save(folder / name)
    gmcrf.CRF().fit([[{"word": word} for word in words] for words in WORDS], NAMES).save(folder / "dicts")
    return folder


def pipeline(path, **config):
    nlp = spacy.blank("xx")
    nlp.add_pipe("gmcrf", config={"model": str(path), **config})
    return nlp


@pytest.fixture(scope="module")
def nlp(models):
    return pipeline(models / "names")


def entities(doc):
    return [(span.text, span.label_) for span in doc.ents]


def probabilities(doc):
    return [span._.crf_probability for span in doc.ents]


@pytest.mark.parametrize("model", ["names", "runs", "documents", "texts"])
def test_entities_and_probabilities_are_the_models(models, model):
    nlp, spans = pipeline(models / model), gmcrf.load(models / model).spans(TEXT)
    doc = nlp(TEXT)
    assert entities(doc) == ENTITIES
    assert probabilities(doc) == pytest.approx([span.probability for span in spans])
    assert sorted(nlp.pipe_labels["gmcrf"]) == ["LOC", "PER"]
    assert doc.has_annotation("ENT_IOB", require_complete=True) and not doc.has_annotation("SENT_START")
    texts = ["", " \n", "  Ada \n Lee saw\tLima. ", "", TEXT, " "]
    expected = [[], [], [("Ada \n Lee", "PER"), ("Lima", "LOC")], [], ENTITIES, []]
    for size in (1, 4):
        assert list(map(entities, nlp.pipe(texts, batch_size=size))) == expected


def test_a_docs_own_sentences_are_used_with_the_doc_as_their_context(nlp):
    words, starts = ["Ada", "\n", "Lee", ".", "Bo"], [True, True, False, False, False]
    doc, model = Doc(nlp.vocab, words, sent_starts=starts), nlp.get_pipe("gmcrf").crf
    texts = read_docs(model, [doc, nlp.make_doc(""), nlp.make_doc(TEXT)], ["text"]).texts
    assert list(texts) == [["Ada"], ["Lee", ".", "Bo"], *WORDS[:2]]
    assert texts.part(3, 4).context().corpus.tokens == WORDS[0] + WORDS[1]
    assert all(span.start > 0 or span.end == 1 for span in nlp(doc).ents)


@pytest.mark.parametrize("overwrite", [False, True])
def test_earlier_entities_stay_unless_overwritten(models, overwrite):
    nlp = pipeline(models / "names", overwrite=overwrite)
    doc = nlp.make_doc(TEXT)
    earlier = [Span(doc, 1, 2, "ORG"), Span(doc, 5, 6, "DATE", kb_id="Q1")]
    doc.set_ents(earlier, blocked=[doc[3:4]], default="unmodified")
    first = ENTITIES[:2] if overwrite else [("Lee", "ORG")]
    assert entities(nlp(doc)) == [*first, ("Then", "DATE"), *ENTITIES[2:]]
    assert (doc.ents[-3].kb_id_, doc.ents[-3]._.crf_probability) == ("Q1", None)


def test_a_span_group_leaves_the_entities_alone(models, nlp):
    grouper = pipeline(models / "names", target="spans", spans_key="names")
    doc = grouper(TEXT)
    assert [(span.text, span.label_) for span in doc.spans["names"]] == ENTITIES and not doc.ents
    assert doc.spans["names"].attrs["scores"] == probabilities(nlp(TEXT))
    assert grouper.evaluate([Example(grouper.make_doc(TEXT), doc)])["spans_names_f"] == 1


@pytest.mark.parametrize(("target", "attribute", "space"), [("auto", "tag", "_SP"), ("pos", "pos", "SPACE")])
def test_plain_tags_go_to_the_tokens(models, target, attribute, space):
    nlp = pipeline(models / "tags", target=target)
    empty, doc, preset = nlp.pipe(["", f"\n{TEXT}", Doc(nlp.vocab, ["It", "rains"], tags=["X", ""], pos=["X", ""])])
    assert [getattr(token, f"{attribute}_") for token in doc] == [space, *TAGS[0], *TAGS[1]]
    assert [getattr(token, f"{attribute}_") for token in preset] == ["X", "VERB"]
    assert not doc.ents and not len(empty) and not len(nlp(""))
    assert nlp.evaluate([Example(nlp.make_doc(TEXT), nlp(TEXT))])[f"{attribute}_acc"] == 1


def test_evaluate_scores_the_entities(nlp):
    scores = nlp.evaluate([Example.from_dict(nlp.make_doc(TEXT), {"entities": [(0, 7, "PER"), (12, 16, "LOC")]})])
    assert (scores["ents_p"], scores["ents_r"]) == (0.5, 1)


def test_further_columns_come_from_attributes(models):
    nlp = pipeline(models / "columns", columns=["text", "TAG"])
    with pytest.raises(gmcrf.DataError, match=r"reads token\.tag_, which is not set"):
        nlp(TEXT)
    nlp.add_pipe("gmcrf", "tags", first=True, config={"model": str(models / "tags")})
    doc = nlp(f"\n{TEXT}")
    spans = gmcrf.load(models / "columns").spans(
        doc.text, [(token.idx, token.idx + len(token), (token.text, token.tag_)) for token in doc[1:6]]
    )
    assert entities(doc) == ENTITIES and not nlp("").ents
    assert probabilities(nlp(doc[:6].text)) == pytest.approx([span.probability for span in spans])


@pytest.mark.parametrize(
    ("model", "config", "message"),
    [
        ("missing", {}, "No such file"),
        ("train.txt", {}, "not a .*model"),
        ("columns", {}, "reads 2 columns, with values like .*PROPN.* but \"columns\" is \\['text'\\]"),
        ("dicts", {}, "ready-made features"),
        ("names", {"columns": ["word"]}, "'word', which is no attribute"),
        ("names", {"target": "entities"}, "target must be"),
        ("names", {"target": "pos"}, "only universal tags"),
        ("names", {"layer": "ner"}, "layer must be one of"),
    ],
)
def test_a_mistake_is_named_when_the_component_is_added(models, model, config, message):
    with pytest.raises((ValueError, OSError), match=message):
        pipeline(models / model, **config)


def test_a_users_functions_come_from_the_registry(tmp_path):
    gmcrf.tagger(tokenizer=str.split).fit([TEXT] * 4, [[(0, 7, "PER")]] * 4).save(path := tmp_path / "model.crf")
    with pytest.raises(gmcrf.ModelFileError, match=r"returns \{'split': \.\.\.\} with spacy\.registry\.misc"):
        pipeline(path)
    spacy.registry.misc("test_functions")(lambda: {"split": str.split})
    pipeline(path, functions={"@misc": "test_functions"}).to_disk(tmp_path / "pipeline")
    assert entities(spacy.load(tmp_path / "pipeline")(TEXT)) == ENTITIES[:1]


def test_a_component_without_a_model_says_so():
    nlp = spacy.blank("xx")
    nlp.add_pipe("gmcrf")
    with pytest.raises(ValueError, match="has no model"):
        nlp(TEXT)


@pytest.mark.parametrize("fate", ["removed", "replaced"])
def test_a_saved_pipeline_holds_its_model(models, tmp_path, fate):
    path = tmp_path / "model.crf"
    path.write_bytes((models / "names").read_bytes())
    nlp = pipeline(path)
    path.unlink() if fate == "removed" else path.write_text("something else")
    nlp.to_disk(tmp_path / "pipeline")
    from_bytes = type(nlp).from_config(nlp.config).from_bytes(nlp.to_bytes())
    for copy in (spacy.load(tmp_path / "pipeline"), from_bytes, pickle.loads(pickle.dumps(nlp))):
        assert entities(copy(TEXT)) == ENTITIES and probabilities(copy(TEXT)) == probabilities(nlp(TEXT))


def test_a_pipeline_made_from_a_config_reads_the_file(nlp):
    assert entities(type(nlp).from_config(nlp.config)(TEXT)) == ENTITIES


SCRIPT = """
import sys, spacy
nlp = spacy.blank("xx")
assert nlp.has_factory("gmcrf")
assert sorted(name for name in sys.modules if "gmcrf" in name) == ["gmcrf", "gmcrf.compat", "gmcrf.compat.spacy"]
nlp.add_pipe("gmcrf", config={"model": sys.argv[1]})
for doc in nlp.pipe([sys.argv[2]] * 2, n_process=2, batch_size=1):
    print([(span.text, span.label_) for span in doc.ents if span._.crf_probability > 0.5])
"""


def test_the_entry_point_is_light_and_serves_several_processes(models, tmp_path):
    points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["spacy_factories"]
    (info := tmp_path / "points-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: points\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[spacy_factories]\ngmcrf = {points['gmcrf']}\n")
    command = [sys.executable, "-c", f"import sys; sys.modules['torch'] = None{SCRIPT}", models / "names", TEXT]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(tmp_path)])}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.stdout == f"{ENTITIES}\n" * 2, run.stderr
