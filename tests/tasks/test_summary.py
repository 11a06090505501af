import json

import pytest

from gmcrf import CRF, Chain, Nodes
from gmcrf.tasks.summary import as_text, summary
from gmcrf.templates import word
from tests.model.corpora import words


@pytest.mark.parametrize("top", [0, 3, 1000])
def test_the_strongest_weights_of_each_template(top):
    model = CRF([Nodes(word, word.map(len).number()), Chain(word.suffix(1))]).fit(*words(0))
    found = summary(model, top)
    assert [template["name"] for template in found["templates"]] == ["nodes", "chain"]
    for template in found["templates"]:
        sizes = sorted((abs(w.value) for w in model.weights() if w.template == template["name"]), reverse=True)
        assert template["active"] == len(sizes)
        assert [abs(entry["weight"]) for entry in template["strongest"]] == sizes[:top]
    assert json.loads(json.dumps(found))["labels"] == model.classes_


def test_each_layer_lists_its_own_weights():
    model = CRF([Nodes(word, layer="pos"), Nodes(word, layer="size")])
    found = summary(model.fit([["a", "bb"]], [{"pos": ["D", "N"], "size": [1, 2]}]), 10)
    listed = [{entry["labels"][0] for entry in template["strongest"]} for template in found["templates"]]
    assert listed == [{"D", "N"}, {1, 2}]
    assert "size (2): 1 2" in as_text(found)


def test_a_model_without_weights():
    assert "0 active" in as_text(summary(CRF(c1=1000).fit(*words(0)), 5))


def test_a_label_cannot_steer_the_terminal():
    text = as_text(summary(CRF().fit([["a", "b"]], [["\x1b[2J", "\udcff"]]), 5))
    assert "labels (2): \\x1b[2J \\udcff" in text and text.replace("\n", "").isprintable()
