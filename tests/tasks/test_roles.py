import io
import re
import runpy
import sys
from dataclasses import replace
from functools import partial
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from gmcrf.io.roles.propositions import Syntax
from gmcrf.io.roles.role_files import read_roles
from gmcrf.metrics.tags import report
from gmcrf.tasks import roles
from gmcrf.tasks.roles import labelling
from gmcrf.tasks.roles.candidates import instances
from tests.cli.conftest import Command
from tests.tasks.role_corpora import FORMATS, conll_2005, conll_2012, first_columns, universal

PENN = "( (S (NP-SBJ (NNP Eve)) (VP (VBD found) (NP (DT the) (NNS cups)) (PP-TMP (IN on) (NP (NNP Friday)))) (. .)))"
WORDS = ["Eve", "found", "the", "cups", "on", "Friday", "."]
TAGS = ["PROPN", "VERB", "DET", "NOUN", "ADP", "PROPN", "PUNCT"]
HEADS, RELATIONS = [2, 0, 4, 2, 6, 2, 2], ["nsubj", "root", "det", "obj", "case", "obl", "punct"]
ANSWER = [("ARG0", 0, 1, "Eve"), ("ARG1", 2, 4, "the cups"), ("ARGM-TMP", 4, 6, "on Friday")]


def stream(text):
    return io.BytesIO(text.encode())


def tagged(model, text, **options):
    roles.tag(model, stream(text), output := io.BytesIO(), **options)
    return output.getvalue().decode()


def brief(predicate):
    return [(argument.role, argument.start, argument.end, argument.text) for argument in predicate.arguments]


@pytest.fixture(scope="module")
def models():
    return {name: roles.train(stream(write()), n_jobs=1) for name, write in FORMATS.items()}


@pytest.mark.parametrize("name", FORMATS)
def test_the_commands(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run, text = Command(), FORMATS[name](5, seed=1)
    Path("train").write_text(FORMATS[name]())
    Path("test").write_text(text)
    assert run.json("train --task roles train -o m --dev test -q")["dev"] == 1
    assert run("tag m test").stdout == run("tag m", text).stdout == text
    assert re.search(r"ARG0:0\.9\d{3}", run("tag m test --confidence").stdout)
    scores = run.json("eval m test")
    assert (scores["f1"], scores["end_to_end_f1"], scores["predicate_f1"], scores["gold"]) == (1, 1, 1, 15)
    assert scores.keys() >= gmcrf.evaluate([["O"]], [["O"]]).keys()
    assert "ARGM-TMP" in run("eval m test").stdout
    assert "ARG0" in run("inspect m").stdout


def test_phrases_from_brackets_and_from_parents(models):
    tags = ["S", "NP", "NNP", "VP", "VBD", "NP", "DT", "NNS", "PP", "IN", "NP", "NNP", "."]
    words = iter(WORDS)
    columns = {"tag": tags, "word": [None if tag in ("S", "NP", "VP", "PP") else next(words) for tag in tags]}
    tree = gmcrf.Tree([None, 0, 1, 0, 3, 3, 5, 5, 3, 8, 8, 10, 0], columns)
    [[predicate]] = roles.predict(models["2012"], stream(PENN))
    assert (predicate.position, predicate.word, brief(predicate)) == (1, "found", ANSWER)
    assert [argument.head for argument in predicate.arguments] == [0, 3, 4]
    assert all(0.5 < argument.probability <= 1 for argument in predicate.arguments)
    assert roles.predict(models["2012"], [tree]) == [[predicate]]


def test_dependencies_from_words(models):
    model, tree = models["universal"], gmcrf.Tree.from_words(WORDS, TAGS, HEADS, RELATIONS)
    [[predicate]] = roles.predict(model, [tree])
    assert brief(predicate) == ANSWER
    assert roles.predict(model, [tree, tree], [[], [1]]) == [[], [predicate]]
    assert roles.predict(model, [tree], [[]]) == [[]]
    assert roles.predict(model, []) == []
    for predicates, message in [([[7]], "has 7 words"), ([1], "list of positions"), ([], "1 sentences but 0")]:
        with pytest.raises(gmcrf.DataError, match=message):
            roles.predict(model, [tree], predicates)


def test_predicates_are_found_where_none_is_marked(models):
    text = universal(3, seed=1)
    assert tagged(models["universal"], first_columns(text, 10)) == text.replace(".01", ".XX")
    text = conll_2012(3, seed=1)
    bare = re.sub(r"\w+\t01", "-\t-", re.sub(r"\t\S+\t\(7\)", "\t(7)", text))
    assert tagged(models["2012"], bare) == text.replace("\t01\t", "\tXX\t")
    [[found], []] = read_roles(
        stream(tagged(models["2012"], f"(S (-NONE- *)) {PENN} (NNP Ada)"))
    ).propositions.by_sentence()
    assert found.arguments == [(start, end, role) for role, start, end, _ in ANSWER]


def test_blanking_the_gold_changes_no_prediction(models):
    text = conll_2012(4, seed=1)
    blank = re.sub(r"\w+\t01", "zzz\t99", re.sub(r"\t\S+\t\(7\)", "\t(7)", text))
    assert roles.predict(models["2012"], stream(blank)) == roles.predict(models["2012"], stream(text))
    text = universal(4, seed=1)
    blank = re.sub(r"\w+\.01", "Y", first_columns(text, 11))
    assert roles.predict(models["universal"], stream(blank)) == roles.predict(models["universal"], stream(text))


def test_another_scheme_is_reported(models):
    relations = ["nsubj", "ROOT", "det", "dobj", "prep", "pobj", "punct"]
    with pytest.warns(gmcrf.DataWarning, match="57% of the relations.*dobj"):
        roles.predict(models["universal"], [gmcrf.Tree.from_words(WORDS, TAGS, HEADS, relations)])
    with pytest.warns(gmcrf.DataWarning, match="of the tags.*VERB"):
        roles.predict(models["2012"], stream(PENN.replace("VBD", "VERB")))
    with pytest.raises(gmcrf.DataError, match=r"line 2: these are dependency trees, but the model .* constituency"):
        roles.evaluate(models["2012"], stream(universal(1)))


def test_pruned_arguments_count_and_verbs_do_not(models):
    text = conll_2005(1).replace("(ARG1*", "(C-V*)").replace("NNS *) * - - *)", "NNS *) * - - (ARG1*)")
    scores = roles.evaluate(models["2005"], stream(text))
    assert (scores["gold"], scores["predicted"], scores["correct"], scores["sequence_accuracy"]) == (3, 3, 2, 0)
    assert "C-V" not in report(scores)


def test_dependency_roles_may_repeat():
    text = universal().replace("ARGM-TMP", "ARG1")
    assert tagged(roles.train(stream(text)), text) == text


@pytest.mark.parametrize("structure", ["independent", "parent-child", "siblings", "triangles"])
def test_constrained_decoding_against_enumeration(structure):
    model = roles.train(stream(conll_2005(8)), structure=structure, pairs="all", n_jobs=1)
    gold = read_roles(stream(conll_2005(6, seed=1))).propositions
    trees, _ = roles.examples(gold, model.task_.lexicon)
    spans = [(0, 1), (2, 4), (4, 6), (5, 6)]  # after the root
    lawful = [
        ["O", *labels]
        for labels in product(model.classes_, repeat=len(spans))
        if labels.count("ARG0") < 2 and labels.count("ARG1") < 2
        if not any(a[1] > b[0] for a, b in combinations([s for s, x in zip(spans, labels) if x != "O"], 2))
    ]
    random, repaired = np.random.default_rng(0), 0
    for _ in range(4):
        weights = random.normal(0, 0.3, len(model.fitted_.weights)).astype(np.float32)
        model.fitted_ = replace(model.fitted_, weights=weights)
        for tree, [found] in zip(trees, roles.predict(model, stream(conll_2005(6, seed=1)))):
            best = lawful[model.log_likelihood([tree] * len(lawful), lawful).argmax()]
            assert [a[:3] for a in found.arguments] == [(x, *span) for x, span in zip(best[1:], spans) if x != "O"]
            repaired += model.distribution([tree]).given([["O", *[None] * len(spans)]]).best() != [best]
    assert repaired > 10


def test_the_example(tmp_path, monkeypatch, capsys):
    path = tmp_path / "train"
    path.write_text(conll_2012())
    monkeypatch.setattr(sys, "argv", ["roles", str(path), str(path)])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/roles.py"))
    assert capsys.readouterr().out.startswith("F1 1.0000")


@pytest.mark.parametrize("name", ["ewt-propbank/dev.gold_conll", "up-english-ewt/en_ewt-up-dev.conllu"])
def test_pruning_keeps_nearly_all_real_arguments(data, name):
    gold = read_roles(data / "trees" / name).propositions
    _, labels = roles.examples(gold, {})
    assert sum(label != "O" for own in labels for label in own) > 0.985 * len(gold.arguments.roles)


@pytest.mark.parametrize("name", FORMATS)
def test_confidences_are_read_past(name):
    text = FORMATS[name]()
    model = roles.train(stream(text), n_jobs=1)
    assert roles.evaluate(model, stream(tagged(model, text, confidence=True)))["f1"] == 1


def test_built_trees_lose_their_function_tags_and_have_no_traces():
    def syntax(tags):
        columns = {"tag": tags.split(), "word": [None, None, "Bob", None, "wrote", None, "code"]}
        return Syntax.of([gmcrf.Tree([None, 0, 1, 0, 3, 3, 5], columns)]).nodes

    plain, full = syntax("S NP NNP VP VBD NP -LRB-"), syntax("S-TPC NP-SBJ-1 NNP VP=2 VBD NP -LRB-")
    assert full.column("tag").values() == ["S", "NP", "NNP", "VP", "VBD", "NP", "-LRB-"]
    assert full.heads.tolist() == plain.heads.tolist()
    with pytest.raises(gmcrf.DataError, match=r"tree 0: .*trace"):
        syntax("S NP -NONE- VP VBD NP NN")


def test_a_long_sentence_is_labelled_a_few_predicates_at_a_time(models, monkeypatch):
    clauses = 40
    heads = [head for n in range(clauses) for head in (3 * n + 2, 2 if n else 0, 3 * n + 2)]
    relations = [relation for n in range(clauses) for relation in ("nsubj", "obl" if n else "root", "obj")]
    tree = gmcrf.Tree.from_words(
        ["Eve", "found", "cups"] * clauses, ["PROPN", "VERB", "NOUN"] * clauses, heads, relations
    )
    label = partial(roles.predict, models["universal"], [tree], [range(1, 3 * clauses, 3)])
    [at_once] = label()
    sizes = []

    def measured(*arguments):
        block = instances(*arguments)
        sizes.append(block.trees.nodes.size)
        return block

    monkeypatch.setattr(labelling, "instances", measured)
    monkeypatch.setattr(labelling, "BLOCK_NODES", 500)
    [in_blocks] = label()
    assert list(map(brief, in_blocks)) == list(map(brief, at_once))
    assert sum(sizes) == clauses * len(tree) and max(sizes) <= 500 + len(tree)
