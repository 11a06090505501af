"""Bracket scores."""

import pytest

from gmcrf.io.brackets import bracket_file
from gmcrf.io.brackets.constituents import to_treebank
from gmcrf.tasks import parse

GOLD = ["(S (NP (DT the) (NN cat)) (VP (VBD sat)) (. .))", "(FRAG (: --) (. .))"]
PREDICTED = ["(S (DT the) (NP (NN cat)) (VP (VBD sat) (. .)))", "(FRAG (: --) (. .))"]


@pytest.mark.parametrize("around", ["{}", "(TOP {})", "(ROOT {})", "(S1 {})", "( {})"])
def test_neither_the_outer_bracket_nor_a_sentence_of_punctuation_counts(around):
    gold, predicted = (
        to_treebank(bracket_file.parse("\n".join(map(around.format, trees)))) for trees in (GOLD, PREDICTED)
    )
    scores = parse.compare(gold.sentences, gold.trees, predicted.trees)
    assert (scores["gold"], scores["predicted"], scores["correct"]) == (3, 3, 2)
    assert (scores["sequences"], scores["sequence_accuracy"]) == (1, 0)
