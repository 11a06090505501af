"""The states that a model uses in place of a user's span labels.

A state is a label together with a role in the span: IOB2's B-NP becomes "B-NP (begin)" and "B-NP (single)".
The model so learns where spans end as well as where they start, whatever the user's scheme. A label's
marginal is the sum over its states, and allowed state paths match well-formed labellings one to one.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from gmcrf.data.arrays import Array, Offsets
from gmcrf.errors import DataError
from gmcrf.labels.schemes import (
    BEGIN,
    END,
    INSIDE,
    LETTERS,
    OUTSIDE,
    SINGLE,
    SPARING,
    Reading,
    Tags,
    check_labels,
    scheme_named,
    tag_for,
)
from gmcrf.labels.spelling import spelling_of

_ROLE_NAMES = {BEGIN: "begin", INSIDE: "inside", END: "end", SINGLE: "single"}


class Recoding:
    """The states for these classes. Saved models depend on their order, so it must never change.

    States follow the order of the classes, and within a class the order begin, inside, end, single. Every
    class has at least one. A class is appended if some length would otherwise have no well-formed labelling;
    `Recoding(r.classes, r.scheme)` equals `r`. For training, use `covering`.

    Per state: `label_of` indexes `classes`, and `kind_of` indexes `kinds` (-1 for O); `opens` and `closes`
    tell whether it is a span's first and last token; `names` are for people. `allowed_start`, `allowed_end`
    and `allowed_pairs[previous, current]` admit the well-formed paths.
    """

    def __init__(self, classes: Sequence[Any], scheme: str) -> None:
        self.scheme = scheme_named(scheme)
        check_labels(classes, self.scheme)
        self.classes: list[Any] = list(classes)
        spelling = spelling_of(classes)
        self._standard = spelling.standardise(classes)
        fillers = [*map(self._filler, Tags(self._standard).kinds), "O"]
        if set(fillers).isdisjoint(self._standard):
            self.classes.append(spelling.write(fillers[0]))
            self._standard.append(fillers[0])
        self._tags = Tags(self._standard)
        self.kinds = self._tags.kinds

        states = [(code, role) for code, tag in enumerate(self._standard) for role in self._roles_of(tag)]
        self.label_of = np.array([code for code, _ in states], np.int32)
        self.kind_of = self._tags.kind[self.label_of]
        self._role_of = np.array([role for _, role in states], np.uint8)
        self._claim_of = self._tags.claim[self.label_of]
        self.opens = (self._role_of & BEGIN) > 0
        self.closes = (self._role_of & END) > 0
        counts = Counter(code for code, _ in states)
        self.names = [
            f"{self.classes[code]} ({_ROLE_NAMES[role]})" if counts[code] > 1 else self.classes[code]
            for code, role in states
        ]
        self.allowed_start, self.allowed_end, self.allowed_pairs = self._constraints()

    @classmethod
    def covering(
        cls, classes: Sequence[Any], codes: Array, offsets: Offsets, scheme: str, mask: "Array | None" = None
    ) -> Self:
        """The recoding that also has the labels which `encode` needs to repair this gold."""
        scheme = scheme_named(scheme)
        check_labels(classes, scheme)
        tags = Tags(classes)
        reading = Reading(tags, codes, offsets)
        faults = reading.ill_formed(scheme)
        needs = sorted(set(zip(reading.kind[faults].tolist(), reading.roles(scheme)[faults].tolist())))
        recoding = cls(_extend(classes, (tag_for(scheme, role, tags.kinds[k]) for k, role in needs)), scheme)
        if not (codes < 0).any():
            return recoding

        # Where no completion is well-formed, fillers let every token keep its type.
        _, given = recoding._given(reading, mask)
        kinds: set[int] = set()
        for tokens in _stuck(recoding._narrow(given, reading), offsets):
            rows = given[tokens]
            kinds.update(recoding.kind_of[rows[~rows.all(axis=1)].any(axis=0)].tolist())
        fillers = (recoding._filler(recoding.kinds[kind]) for kind in sorted(kinds - {OUTSIDE}))
        return cls(_extend(recoding.classes, fillers), scheme)

    def encode(self, codes: Array, offsets: Offsets, mask: "Array | None" = None) -> "tuple[Array, Array | None]":
        """(states, state mask) for gold labels. Ill-formed spans are read as conlleval reads them.

        Where `codes` is -1, the row of `mask` (tokens, classes) has the allowed classes. It may lack the
        columns of appended classes, which a row then allows only if it allows everything.

        A state is -1 where it is not determined. If any is, the state mask (tokens, states) is given for
        all tokens: its allowed paths are the well-formed completions, or failing any, the nearest repairs.
        """
        reading = Reading(self._tags, codes, offsets)
        if not (codes < 0).any():
            return self._states(self._repair(reading), reading), None
        states, given = self._given(reading, mask)
        possible = self._narrow(given, reading)
        unsettled = states < 0
        for tokens in _stuck(possible, offsets):
            possible[tokens] = self._nearest(given[tokens])
            unsettled[tokens] = True
        rows = possible[unsettled]
        states[unsettled] = np.where(rows.sum(axis=1) == 1, rows.argmax(axis=1), -1)
        return states, possible if (states < 0).any() else None

    def unusable(self, count: int) -> list[Any]:
        """Those of the first `count` classes that no well-formed labelling over these classes has."""
        given = self.label_of < count
        on_a_path = given.copy()
        for reached, pairs in ((self.allowed_start, self.allowed_pairs), (self.allowed_end, self.allowed_pairs.T)):
            reached = reached & given
            while (further := pairs[reached].any(axis=0) & given & ~reached).any():
                reached |= further
            on_a_path &= reached
        usable = set(self.label_of[on_a_path].tolist())
        return [label for code, label in enumerate(self.classes[:count]) if code not in usable]

    def _filler(self, kind: str) -> str:
        """The label of this type that is well-formed when it fills a sequence of any length."""
        return tag_for(self.scheme, INSIDE if self.scheme in SPARING else SINGLE, kind)

    def _roles_of(self, tag: str) -> list[int]:
        if tag == "O":
            return [INSIDE]
        letters = LETTERS[self.scheme]
        if self.scheme in SPARING and tag[0] == "I":
            return list(_ROLE_NAMES)
        roles = [role for role in _ROLE_NAMES if letters[role] == tag[0]]
        partners = (tag_for(self.scheme, role, tag[2:]) for role in {INSIDE, *_ROLE_NAMES.keys() - roles})
        if SINGLE in roles and not any(partner in self._standard for partner in partners):
            return [SINGLE]  # a longer span would need the missing label
        return roles

    def _constraints(self) -> tuple[Array, Array, Array]:
        outside = self.kind_of == OUTSIDE
        start, end = self.opens | outside, self.closes | outside
        alike = (self.kind_of[:, None] == self.kind_of) & ~outside
        goes_on = np.outer(~end, ~start) & alike
        # Two spans of one type can meet only if a letter shows where.
        marks_start, marks_end = (self._claim_of & BEGIN) > 0, (self._claim_of & END) > 0
        meet = np.outer(end, start) & alike & (marks_end[:, None] | marks_start)
        if self.scheme in SPARING:
            start, end = start & ~marks_start, end & ~marks_end
        return start, end, goes_on | meet | np.outer(end, start) & ~alike

    def _repair(self, reading: Reading) -> Array:
        """The codes of the labels that the scheme would write, or -1 where unknown."""
        code_of = {tag: code for code, tag in enumerate(self._standard)}
        wanted = [[tag_for(self.scheme, role, kind) for role in range(4)] for kind in self.kinds]
        table = [[code_of.get(label, -1) for label in row] for row in wanted]
        table += [[-1] * 4] * 2
        roles = reading.roles(self.scheme)
        codes = np.where(reading.kind >= 0, np.array(table, np.int32)[reading.kind, roles], reading.codes)
        if len(missing := np.flatnonzero((codes < 0) & (reading.kind >= 0))):
            label = spelling_of(self.classes).write(wanted[reading.kind[missing[0]]][roles[missing[0]]])
            raise DataError(f"repairing an ill-formed span needs the label {label!r}, which the model lacks")
        return codes

    def _states(self, codes: Array, reading: Reading) -> Array:
        """The states of well-formed labels. Only those with no unknown neighbour can be trusted."""
        table = np.full((len(self.classes) + 1, 4), -1, np.int32)
        table[self.label_of, self._role_of] = np.arange(len(self.label_of))
        outside = self.label_of[self.kind_of == OUTSIDE]
        table[outside] = table[outside, INSIDE, None]
        return table[codes, reading.roles()]

    def _given(self, reading: Reading, mask: "Array | None") -> tuple[Array, Array]:
        """The states that known labels settle (else -1), and the states that each token's labels allow."""
        codes = self._repair(reading)
        states = self._states(codes, reading)
        loose = reading.vague[:-1] | reading.vague[1:]
        states[loose] = -1
        given = states[:, None] == np.arange(len(self.label_of), dtype=np.int32)
        given[loose] = codes[loose, None] == self.label_of
        if mask is None:
            given[codes < 0] = True
        else:
            rows = mask[codes < 0]
            rows = np.column_stack([rows, rows.all(axis=1)])
            given[codes < 0] = rows[:, np.minimum(self.label_of, mask.shape[1])]
        return states, given

    def _narrow(self, given: Array, reading: Reading) -> Array:
        """The given states that lie on an allowed path. A sequence with no such path gets an empty row."""
        possible = given.copy()
        first, last = reading.edge[:-1], reading.edge[1:]
        possible[first] &= self.allowed_start
        possible[last] &= self.allowed_end
        # Only the gaps beside a token with an unknown neighbour can rule out anything at first. Each round
        # then passes on the last round's changes, which mostly die out within a few tokens.
        doubtful = reading.vague.copy()
        doubtful[1:] |= reading.vague[:-1]
        doubtful[:-1] |= reading.vague[1:]
        gaps = np.flatnonzero(doubtful & ~reading.edge)
        pairs = self.allowed_pairs.astype(np.float32)  # numpy has no fast product for booleans
        for tokens, step, stop, table in ((gaps - 1, 1, last, pairs), (gaps, -1, first, pairs.T)):
            while len(tokens):
                targets = tokens + step
                before = possible[targets]
                possible[targets] = after = before & (possible[tokens].astype(np.float32) @ table > 0)
                tokens = targets[(after != before).any(axis=1) & after.any(axis=1) & ~stop[targets]]
        return possible

    def _nearest(self, given: Array) -> Array:
        """For one sequence with no well-formed completion: the states on the paths that change it least.

        A change that only adds a span boundary, as conlleval's reading does, costs 1; any other costs more
        than all of those. With ahead[t, s] and behind[t, s] the least costs before and after token t, state s
        is on a best path when ahead + cost + behind is least.
        """
        claim = self._claim_of[:, None]
        mild = (self.kind_of[:, None] == self.kind_of) & (self._role_of & claim == claim)
        cost = np.where(given, 0.0, np.where(given @ mild, 1.0, len(given) + 1.0))
        barrier = np.where(self.allowed_pairs, 0.0, np.inf)
        ahead, behind = np.empty((2, *cost.shape))
        ahead[0] = np.where(self.allowed_start, 0.0, np.inf)
        behind[-1] = np.where(self.allowed_end, 0.0, np.inf)
        for t in range(1, len(cost)):
            ahead[t] = (barrier.T + ahead[t - 1] + cost[t - 1]).min(axis=1)
            behind[-t - 1] = (barrier + behind[-t] + cost[-t]).min(axis=1)
        total = ahead + cost + behind
        return total == total.min()


def _extend(classes: Sequence[Any], tags: Iterable[str]) -> list[Any]:
    """The classes, and then any of these standard tags that they lack, spelt as they are."""
    return list(dict.fromkeys([*classes, *map(spelling_of(classes).write, tags)]))


def _stuck(possible: Array, offsets: Offsets) -> list[slice]:
    """The sequences in which some token has no state left."""
    ends = np.unique(np.searchsorted(offsets, np.flatnonzero(~possible.any(axis=1)), side="right"))
    return [slice(offsets[i - 1], offsets[i]) for i in ends]
