"""The head words of English phrases, by rules in the manner of Collins (1999)."""

import numpy as np

from gmcrf._kernels import tree_arrays
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Column

# A rule lists searches for the head child, in order of preference. "<" searches from the left and ">" from
# the right, for any category in a group. Failing all, the first search's side gives the head.
_NOUN = "> NN|NNS|NNP|NNPS|NX|NML|JJR < NP > $|ADJP|PRN CD JJ|JJS|RB|QP"
_CLAUSE = "< VP S|SINV|SQ|SBARQ SBAR ADJP UCP|FRAG > NP"
_RULES = {
    "ADJP": "< $ > JJ|JJR|JJS|VBN|VBG < ADJP > NN|NNS|NML < QP ADVP NP DT FW RBR|RBS SBAR RB",
    "ADVP": "> RB|RBR|RBS FW < ADVP > TO CD JJR JJ IN NP JJS NN",
    "CONJP": "> CC RB IN",
    "LST": "> LS",
    "NAC": _NOUN,
    "NML": _NOUN,
    "NP": _NOUN,
    "NX": _NOUN,
    "PP": "< IN|TO VBG VBN RP FW PP SYM",
    "PRT": "> RP",
    "QP": "> $ NNS|NN CD JJ RB DT QP",
    "RRC": "> VP NP ADVP ADJP PP",
    "S": _CLAUSE,
    "SBAR": "< WHNP|WHPP|WHADVP|WHADJP IN DT S|SQ|SINV SBAR FRAG",
    "SBARQ": "< SQ S SINV SBARQ FRAG",
    "SINV": "< VBZ|VBD|VBP|VB|MD VP S SINV ADJP NP",
    "SQ": "< VBZ|VBD|VBP|VB|MD VP SQ",
    "VP": "< TO|VBD|VBN|MD|VBZ|VB|VBG|VBP VP ADJP|JJ NN|NNS NP",
    "WHADJP": "< WRB JJ ADJP",
    "WHADVP": "> WRB",
    "WHNP": "< WDT|WP|WP$ WHADJP WHPP WHNP",
    "WHPP": "< IN|TO FW",
}
_CONTENT_RULES = _RULES | {
    "PP": "> NP|NML|NX|QP|ADJP|UCP|S|SBAR|FRAG < PP > ADVP IN|TO",
    "SBAR": "< S|SQ|SINV SBAR FRAG",
    "VP": "< VP VBD|VBN|VBZ|VB|VBG|VBP ADJP|JJ NN|NNS NP",
}
_OTHERWISE = "< S|SINV|SQ|SBARQ|VP"
_PUNCTUATION = frozenset({".", ",", ":", "``", "''", "-LRB-", "-RRB-", "HYPH", "NFP"})


def head_words(parents: Array, categories: Column, content: bool = False) -> Array:
    """Find each node's head word, as a node. A leaf is its own. Siblings are ordered by their numbers.

    `content` passes over prepositions, complementisers and auxiliaries, to the heads of their complements.
    """
    types, codes = categories
    size, table = len(parents), _CONTENT_RULES if content else _RULES
    rules = {rule: number for number, rule in enumerate(dict.fromkeys([_OTHERWISE, *table.values()]))}
    rule_of = np.array([rules[table.get(category, _OTHERWISE)] for category in types], np.intp)
    searches = np.array([_searches(rule, types) for rule in rules], np.int64)

    # The head child has the least key: first the search that finds it, then its distance from that side.
    children = np.flatnonzero(parents >= 0)
    above = parents[children]
    search = searches[rule_of[codes[above]], codes[children]]
    keys = search * size + np.where(search & 1, size - 1 - children, children)
    least = np.full(size, np.iinfo(np.int64).max)
    np.minimum.at(least, above, keys)
    chosen = keys == least[above]
    head_child = np.full(size, -1, np.int32)
    head_child[above[chosen]] = children[chosen]

    is_leaf = head_child < 0
    leaf_below = tree_arrays.above(head_child, is_leaf)[1]  # the links lead down here, not up
    return np.where(is_leaf, np.arange(size, dtype=np.int32), leaf_below)


def _searches(rule: str, categories: list[str]) -> list[int]:
    """For each category, twice the rank of the search that finds it, plus 1 if that starts from the right."""
    keys: dict[str, int] = {}
    parts, from_right = rule.split(), False
    for rank, part in enumerate(parts):
        if part in ("<", ">"):
            from_right = part == ">"
        else:
            keys |= dict.fromkeys(part.split("|"), 2 * rank + from_right)
    rest = 2 * len(parts) + (parts[0] == ">")
    return [keys.get(category, rest + 2 * (category in _PUNCTUATION)) for category in categories]
