"""A task's model predicts what its command writes, and is scored in training as its command scores it."""

import io
import pickle
import re

import pytest

import gmcrf
from gmcrf.io.roles.role_files import read_roles
from gmcrf.model.evaluator import Evaluator
from gmcrf.structures.graph.structure import GraphStructure
from gmcrf.tasks import feeds, functions, nodes, parse, roles
from tests.model.fixtures.make_format_1_tasks import FOLDER
from tests.structures.treebanks import treebank
from tests.tasks.role_corpora import conll_2005, universal
from tests.tasks.test_nodes import table

pytestmark = pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning", "ignore::gmcrf.DataWarning")

CLOSE_CALL = "(ADVP-TMP (RB x))" * 45 + "(ADVP (RB x))" * 55
# Two rival ARG0s, which decoding must choose between; and an argument that is no candidate.
RIVALS = conll_2005(2, 1).replace("the DT", "Ada NNP").replace("(ARG1*", "(ARG0*")
PRUNED = conll_2005(2, 2).replace("(ARG1*", "(ARG1*)").replace("*) * - - *)", "*) * - - *")
CASES = {
    "functions": (functions, CLOSE_CALL, CLOSE_CALL, {}),
    "nodes": (nodes, table(0), table(1).replace('slot="club" ', "", 2), {"label": "slot"}),
    "parse": (parse, treebank(0, 20), treebank(1, 8).replace(" (. .))", ") (. .)").replace("(PP", "(NP"), {}),
    "constituency": (roles, conll_2005(8) + RIVALS * 6, conll_2005(3, 3) + RIVALS + PRUNED, {}),
    "dependency": (roles, universal(8), universal(3, 1).replace("det\t_\t_\t_\t_", "det\t_\t_\t_\tARG1", 1), {}),
}


def stream(text):
    return io.BytesIO(text.encode())


def reloaded(model):
    return gmcrf.loads(model.to_bytes())


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", CASES)
def test_the_dev_score_is_the_f1_of_eval(name, threads, monkeypatch):
    monkeypatch.setattr(GraphStructure, "block_tokens", 12)
    task, train, dev, options = CASES[name]
    model = task.train(stream(train), stream(dev), patience=3, n_jobs=threads, **options)
    scores = [entry["dev"] for entry in model.history_]
    assert 0 < scores[model.report_["kept"]] == max(scores) < 1
    assert max(scores) == pytest.approx(task.evaluate(model, stream(dev))["f1"])


@pytest.mark.parametrize("name", CASES)
def test_tuning_goes_by_the_f1_of_eval(name):
    task, train, dev, options = CASES[name]

    def tune(model, *data):
        return model.tune(*data, c1=[0], c2=[0.3])

    model = task.train(stream(train), stream(dev), fit=tune, trainer="lbfgs", n_jobs=1, **options)
    assert model.search_[0]["dev"] == pytest.approx(task.evaluate(model, stream(dev))["f1"])


def test_roles_are_scored_on_any_share_of_a_corpus():
    model, text = roles.train(stream(conll_2005(8)), n_jobs=1), conll_2005(3, 3)
    X, y = roles.examples(read_roles(stream(text + PRUNED + text)).propositions, model.task_.lexicon)
    share = Evaluator(model.fitted_, X[3:5], y[3:5], 1).dev_score(model.fitted_.weights, model.task_)
    assert share == pytest.approx(roles.evaluate(model, stream(PRUNED))["f1"]) and share < 1
    assert roles.train(stream(conll_2005(20)), fit=gmcrf.CRF.tune, n_jobs=1).search_[-1]["dev"] == 1


def test_a_model_of_functions_predicts_with_its_loss():
    X, y = functions.read(stream(CLOSE_CALL))
    trained = functions.train(stream(CLOSE_CALL), n_jobs=1)
    functions.tag(trained, stream(CLOSE_CALL), output := io.BytesIO())
    written = functions.read(io.BytesIO(output.getvalue()))[1]
    for model in (trained, reloaded(trained), pickle.loads(pickle.dumps(trained)), reloaded(trained).fit(X, y)):
        assert type(model) is gmcrf.CRF
        assert model.predict(X) == written == [["TMP"]] * 100
        assert (model.predict_single(X[0]), model.predict_single(X[0], allowed=["-"])) == (["TMP"], ["-"])
        assert model.distribution(X).best()[0] == ["-"]


def test_a_model_of_nodes_predicts_what_tag_writes():
    model = gmcrf.load(FOLDER / "nodes_brackets.crf")
    X, _ = nodes.read(FOLDER / "trees.mrg")
    assert model.predict(X) == nodes.read(FOLDER / "nodes_brackets.out")[1]


def test_a_parser_predicts_what_tag_writes_even_for_a_sentence_that_is_too_long():
    model = reloaded(parse.train(stream(treebank(0, 10)), n_jobs=1))
    sentences = [[("cat", "NN"), ("saw", "VBD")], [("cat", "NN")] * 501]
    text = "".join(" ".join(map("/".join, sentence)) + "\n" for sentence in sentences)
    parse.tag(model, stream(text), output := io.BytesIO())
    with pytest.warns(gmcrf.DataWarning, match="sequence 1: the sentence has 501 words"):
        trees = model.predict(sentences)
    assert [gmcrf.bracketed(*pair, "TOP") for pair in zip(sentences, trees)] == output.getvalue().decode().splitlines()
    assert (0, 1, "VP") in model.predict_single(sentences[0][1:], allowed={(0, 1, "VP")})


def test_a_model_of_roles_predicts_for_files_and_trees():
    model, path = gmcrf.load(FOLDER / "roles_dependency.crf"), FOLDER / "roles-test.conllu"
    predicted = model.predict(path)
    written = re.findall(r"\t(ARG[\w-]+)", (FOLDER / "roles_dependency.out").read_text(encoding="utf-8"))
    assert [argument.role for [predicate] in predicted for argument in predicate.arguments] == written != []
    trees = gmcrf.read_dependencies(path).trees
    assert model.predict(trees) == roles.predict(model, trees)
    assert model.predict_single(trees[0]) == roles.predict(model, trees[:1])[0]
    with pytest.raises(gmcrf.DataError, match="takes no `allowed`"):
        model.predict(trees, allowed=[None] * len(trees))


@pytest.mark.parametrize("name", ["feeds_general", "feeds_site"])
def test_a_model_of_feeds_predicts_feeds(name):
    model, page = gmcrf.load(FOLDER / f"{name}.crf"), (FOLDER / "june.html", "https://example.org/news/")
    assert model.predict([page]) == [feeds.make(*page, model)] and model.predict_single(page).items
    with pytest.raises(gmcrf.DataError, match=r"\(page, address\) pairs"):
        model.predict(["<p>A page"])
