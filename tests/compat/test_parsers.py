"""usaddress and probablepeople, with our pycrfsuite in place of theirs."""

import importlib.util
import random
import sys

import pytest

from gmcrf.compat import pycrfsuite

WORDS = {
    "number": "1 12 123 4500 221B 12-14 1/2 N6W23001 0 10001 #4 One",
    "direction": "N S. East west NW S.E. Northeast",
    "street": "Main Oak 5th 42nd Martin_Luther_King Peña O'Farrell Broadway El_Camino_Real US_Highway_1 I-95 Park",
    "kind": "St St. Ave Avenue Blvd, Rd road Ln Way Ct. Pkwy Loop",
    "unit": "Apt_4 Suite_100, #12 Fl_2 Unit_B PO_Box_123 RR_2_Box_9 Bldg_7 c/o_Acme_Inc &_Elm_St (rear)",
    "city": "Chicago, Springfield New_York, São_Paulo St._Louis, Winston-Salem Coeur_d'Alene 東京",
    "state": "IL NY Texas Calif. N.C. dc",
    "zip": "60601 10001-1234 02134 9021 USA",
    "title": "Mr. Dr Mrs Prof. Rev The Lt._Col. Sen.",
    "given": "John Mary J. José Li Anne-Marie Bob D'Arcy Zoë Mohammed J.R.R.",
    "middle": 'A. Lee "Buddy" (Liz) &_Jane and_Tom Q',
    "family": "Smith Smith, O'Neil van_der_Berg Nguyen García-López McDonald III_Wong St._John Park",
    "suffix": "Jr. III PhD Esq. M.D. CPA",
    "firm": "Acme First_National 3M AT&T Global_Widget Joe's_Pizza University_of_Chicago Friends_of",
    "form": "Inc. LLC Corp Co. Bank &_Sons L.L.P. Local_123 d/b/a_Sunrise",
}
ADDRESS = ["number direction street kind unit city state zip"]
NAMES = ["title given middle family suffix", "family given middle", "firm form", "firm family form"]


def varied(shapes, count=1000):
    rng, found = random.Random(0), {"", " ", "?"}
    while len(found) < count:
        words = [rng.choice(WORDS[part].split()) for part in rng.choice(shapes).split() if rng.random() < 0.75]
        if rng.random() < 0.1:
            rng.shuffle(words)
        found.add(rng.choice([str, str, str.upper, str.lower])(" ".join(words).replace("_", " ")))
    return sorted(found)


def with_our_tagger(name, monkeypatch):
    """A second copy of the package."""
    monkeypatch.setitem(sys.modules, "pycrfsuite", pycrfsuite)
    spec = importlib.util.find_spec(name)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert isinstance(module.TAGGER, pycrfsuite.Tagger)
    return module


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("usaddress", ADDRESS, {}),
        ("probablepeople", NAMES, {}),
        ("probablepeople", NAMES[:2], {"type": "person"}),
        ("probablepeople", NAMES[2:], {"type": "company"}),
    ],
)
def test_the_same_parses(monkeypatch, name, shapes, options):
    theirs = pytest.importorskip(name)
    ours = with_our_tagger(name, monkeypatch)
    assert not isinstance(theirs.TAGGER, pycrfsuite.Tagger)
    texts = varied(shapes)
    assert [ours.parse(text, **options) for text in texts] == [theirs.parse(text, **options) for text in texts]
