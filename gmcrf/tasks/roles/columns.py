"""What features read at each node, whatever the predicate is."""

from collections import Counter
from collections.abc import Callable, Container, Iterable

import numpy as np

from gmcrf._kernels import packing, tree_arrays
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.sequences import Column
from gmcrf.data.trees import WholeTrees
from gmcrf.io.roles.propositions import Propositions, Syntax

Lexicon = dict[str, str]  # from a word in lower case to its lemma

NOTHING = "<none>"
ENDINGS = ("", "s", "es", "ed", "d", "ing", "ly")
HAVE = {"have", "has", "had", "having", "'ve", "'d", "ve"}
CLAUSES = {"S", "SQ", "SINV", "VP"}
MARKERS = {"case", "mark"}
SIZES = np.array([1, 2, 3, 4, 6, 9, 14, 22])  # where each class of lengths and distances begins


def lexicon_of(gold: Propositions) -> Lexicon:
    """Find the commonest lemma of each word that is a predicate. Later inputs' lemma columns are never read."""
    types, codes = gold.syntax.nodes.column("word")
    words = packing.take(types, codes[gold.syntax.words[gold.predicates]])
    pairs = Counter(zip(map(str.lower, words), gold.lemmas))
    return {word: lemma for (word, lemma), _ in reversed(pairs.most_common()) if lemma not in ("-", "_")}


def lemma_of(word: str, lexicon: Lexicon) -> str:
    """Look up a word's lemma. An unknown word borrows that of a known one with another ending."""
    if word in lexicon:
        return lexicon[word]
    stems = [word.removesuffix(ending) for ending in ENDINGS if word.endswith(ending) and len(word) > len(ending) + 2]
    forms = (stem + ending for stem in stems for ending in ("", "e", "s", "ed", "ing"))
    return next((lexicon[form] for form in forms if form in lexicon), word)


def to_column(values: Iterable[str]) -> Column:
    """Intern strings as a column."""
    return Column(*packing.field(list(values), 0, str))


def map_values(column: Column, function: Callable[[str], str]) -> Column:
    """Apply a function to each distinct value. A missing one is given to it as NOTHING."""
    types, codes = to_column(function(text or NOTHING) for text in column.types)
    return Column(types, codes[column.codes])


def is_among(column: Column, values: Container[str]) -> Array:
    """Test which entries of a column are among these values."""
    return np.array([text in values for text in column.types], bool)[column.codes]


def values_at(column: Column, nodes: Array) -> Column:
    """Take the values at these nodes, of which -1 gives NOTHING."""
    return Column([*column.types, NOTHING], np.append(column.codes, np.int32(len(column.types)))[nodes])


def count_column(numbers: Array, most: int) -> Column:
    """Make a column of signed numbers, cut off at ±most."""
    return Column(list(map(str, range(-most, most + 1))), (np.clip(numbers, -most, most) + most).astype(np.int32))


def size_column(numbers: Array) -> Column:
    """Make a column of signed lengths or distances, in the classes that SIZES begin."""
    return count_column(np.sign(numbers) * SIZES.searchsorted(np.abs(numbers), side="right"), len(SIZES))


def join_groups(column: Column, nodes: Array, groups: Array, count: int) -> Column:
    """Join, for each of `count` groups, the values of its nodes in order."""
    codes = column.codes[nodes[np.argsort(groups, kind="stable")]]
    offsets = offsets_from(np.bincount(groups, minlength=count))
    return to_column(map(" ".join, packing.take_nested(column.types, codes, offsets)))


def with_feature_columns(syntax: Syntax, lexicon: Lexicon) -> WholeTrees:
    """Make the same trees with the columns that features read, and no others."""
    nodes, words = syntax.nodes, syntax.words
    word, tag = map_values(nodes.column("word"), str.lower), map_values(nodes.column("tag"), str)
    lemma = map_values(word, lambda text: lemma_of(text, lexicon))

    def word_at(positions: Array) -> Array:
        inside = (syntax.offsets[nodes.tree_of] <= positions) & (positions < syntax.offsets[nodes.tree_of + 1])
        return np.where(inside, words.take(positions, mode="clip"), -1)

    first, last = words[syntax.extents[:, 0]], words[syntax.extents[:, 1] - 1]
    before, after = word_at(syntax.spans[:, 0] - 1), word_at(syntax.spans[:, 1])
    columns = {"word": word, "tag": tag, "lemma": lemma, "length": size_column(np.diff(syntax.extents)[:, 0])}
    for name, where in {"first": first, "last": last, "before": before, "after": after}.items():
        columns |= {name: values_at(word, where), f"{name} tag": values_at(tag, where)}
    if syntax.kind == "dependency":
        columns |= _dependency_columns(nodes, word)
    else:
        columns |= _phrase_columns(syntax, word, tag, lemma, word_at)
    return WholeTrees(nodes.offsets, nodes.parents, columns, nodes.heads, places=nodes.places)


def mark_predicates(syntax: Syntax, sentences: WholeTrees, predicates: Array) -> WholeTrees:
    """Add to such trees a column that tells which words are predicates."""
    flags = np.zeros(sentences.size, np.int32)
    flags[syntax.words[predicates]] = 1
    columns = sentences.columns | {"marked": count_column(flags, 1)}
    return WholeTrees(sentences.offsets, sentences.parents, columns, sentences.heads, places=sentences.places)


def _dependency_columns(nodes: WholeTrees, word: Column) -> dict[str, Column]:
    relation = map_values(nodes.column("relation"), str)

    def of_children(column: Column, chosen: Array) -> Column:
        children = np.flatnonzero(chosen & (nodes.parents >= 0))
        return join_groups(column, children, nodes.parents[children], nodes.size)

    is_core = is_among(relation, {name for name in relation.types if _is_core(name)})
    is_passive = is_among(relation, {name for name in relation.types if name.endswith("pass")})
    has_passive = np.bincount(nodes.parents[is_passive] + 1, minlength=nodes.size + 1)[1:]
    return {
        "kind": relation,
        "rule": of_children(relation, is_core),
        "marker": of_children(word, is_among(relation, MARKERS)),
        "particle": of_children(word, is_among(relation, {"compound:prt", "prt"})),
        "voice": count_column(has_passive, 1),
        "content": word,
        "content tag": nodes.column("tag"),
        "auxiliary": of_children(word, is_among(relation, {"aux", "aux:pass", "cop"})),
    }


def _is_core(relation: str) -> bool:
    return any(part in relation for part in ("subj", "obj", "xcomp", "ccomp", "cop", "expl"))


def _phrase_columns(
    syntax: Syntax, word: Column, tag: Column, lemma: Column, word_at: Callable[[Array], Array]
) -> dict[str, Column]:
    nodes, links, words = syntax.nodes, syntax.nodes.links, syntax.words
    children = np.flatnonzero(nodes.parents >= 0)
    is_introduced = is_among(tag, {"PP", "SBAR"})
    # The content of a phrase lies past its preposition, complementiser and auxiliaries.
    inner = np.where(is_introduced, links["last_child"][:-1], -1).astype(np.int32)
    verbal = children[is_among(tag, {"VP"})[children] & is_among(tag, CLAUSES)[nodes.parents[children]]][::-1]
    inner[nodes.parents[verbal]] = verbal
    innermost = np.where(inner < 0, np.arange(nodes.size), tree_arrays.above(inner, inner < 0)[1])
    content = links["head"][innermost]

    is_verb = is_among(map_values(tag, lambda text: text[:2]), {"VB"})
    latest_verb = np.maximum.accumulate(np.where(is_verb[words], np.arange(len(words)), -1))
    support = word_at(np.append(-1, latest_verb)[syntax.spans[:, 0]])
    is_passive = is_among(tag, {"VBN"}) & ~is_among(values_at(word, support), HAVE)
    voice = map_values(tag, lambda text: text[:2])

    particles = np.full(nodes.size + 1, -1)
    phrases = np.flatnonzero(is_among(tag, {"PRT"}) & (nodes.parents >= 0))
    particles[nodes.parents[phrases]] = links["head"][phrases]
    return {
        "kind": tag,
        "rule": join_groups(tag, children, nodes.parents[children], nodes.size),
        "marker": values_at(word, np.where(is_introduced, words[syntax.spans[:, 0]], -1)),
        "particle": values_at(word, particles[nodes.parents]),
        "voice": values_at(voice, np.where(is_passive, -1, np.arange(nodes.size))),  # VB, NN, JJ, ...; none if passive
        "content": values_at(word, content),
        "content tag": values_at(tag, content),
        "support": values_at(lemma, support),
    }
