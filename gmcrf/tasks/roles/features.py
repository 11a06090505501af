"""The features of candidates and of predicates. `columns` and `candidates` make the columns that they read."""

from gmcrf.features.fields import Feature, bias, column, word
from gmcrf.features.trees import children, focus, head, left, parent, path, right

tag, lemma, length = map(column, ("tag", "lemma", "length"))
kind = column("kind")  # a phrase's label, or a word's relation
rule = column("rule")  # the kinds of the children
marker = column("marker")  # the preposition or complementiser
content, content_tag = column("content"), column("content tag")  # the head word, past markers and auxiliaries
first, last, before, after = map(column, ("first", "last", "before", "after"))
first_tag, last_tag, before_tag, after_tag = (column(f"{name} tag") for name in ("first", "last", "before", "after"))
support, auxiliary = column("support"), column("auxiliary")  # the nearest verb before; the word's own auxiliaries
is_predicate = head(column("marked"))

route = column("route")  # down the spine to the predicate, from where the candidate joins it
place = column("place")  # on the spine, its child or its grandchild
side, distance, rank = map(column, ("side", "distance", "rank"))
nth = column("nth")  # the rank among the candidates of its kind
previous = column("previous")  # the kind of the candidate before
left_frame, right_frame = column("left frame"), column("right frame")  # the kinds around the predicate
own_object, own_marker = column("own object"), column("own marker")  # the first of each after the predicate

predicate, voice, particle = focus(lemma), focus(column("voice")), focus(column("particle"))
link = kind & place & route & side
slot = predicate & kind & nth

# fmt: off
_SHARED: list[Feature] = [
    # Where the candidate lies.
    bias, link, link & voice & nth, link & distance, link & left(kind), link & right(kind), link & parent(rule),
    link & parent(content), link & parent(head(lemma)), link & focus(tag), link & focus(before), link & own_marker,
    left_frame & right_frame & kind & nth & voice, kind & rank & voice, kind & distance, marker & voice & side,
    # What it holds.
    content, content.suffix(3) & content_tag, marker & content, marker & content_tag & kind, kind & length, kind & rule,
    first & kind, last & kind, first_tag & last_tag & kind, before & kind, after & kind,
    link & marker, link & content, link & content_tag, link & first, link & is_predicate,
    # What this predicate takes.
    predicate & link, predicate & place, predicate & kind & side & voice, predicate & place & side & voice,
    predicate & marker & place, predicate & marker & content_tag, predicate & content, predicate & first,
    predicate & right_frame & side & voice, predicate & is_predicate & kind & side, focus(word) & kind & side,
    slot & particle, slot & right_frame, slot & own_marker, slot & own_object,
]

OF_CANDIDATES: dict[str, list[Feature]] = {
    "constituency": [
        *_SHARED,
        path(tag), link & parent(tag) & nth, link & parent(parent(tag)), parent(rule) & kind & rank,
        link & left_frame & nth, link & right_frame & nth & voice, kind & previous & side,
        link & focus(parent(rule)), link & focus(after_tag), link & focus(word).suffix(3), link & focus(support),
        link & focus(support) & parent(is_predicate),
        head(word) & kind, head(word) & side & voice, content & side & voice, before_tag & after_tag & kind & side,
        predicate & focus(parent(rule)) & kind & rank, predicate & head(tag) & side & voice,
        predicate & focus(support) & kind & side, predicate & previous & kind & rank, predicate & is_predicate & first,
    ],
    "dependency": [
        *_SHARED,
        path(tag, 4) & kind, link & rank, link & rule, link & auxiliary, link & parent(kind), children(word),
        link & focus(rule), link & focus(kind), link & focus(marker), link & focus(auxiliary), link & focus(first),
        link & focus(after), link & focus(word).suffix(2) & voice, link & focus(rule) & focus(kind) & tag,
        link & focus(parent(lemma)), link & focus(parent(rule)), link & focus(parent(kind)),
        link & focus(parent(marker)), predicate & link & tag, predicate & link & focus(rule),
    ],
}

_AROUND: list[Feature] = [
    bias, word, tag, word.suffix(3) & tag, word.suffix(5), before_tag & tag & after_tag, kind & parent(tag),
    lemma & tag, lemma & before, lemma & after, lemma & before_tag, lemma & after_tag,
    lemma & kind, lemma & right(kind), lemma & parent(tag), lemma & parent(head(lemma)),
]

OF_PREDICATES: dict[str, list[Feature]] = {
    "constituency": [*_AROUND, tag & parent(rule), lemma & parent(parent(tag))],
    "dependency": [*_AROUND, tag & rule, lemma & rule],
}
# fmt: on
