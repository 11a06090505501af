"""The part of a corpus that one process holds, compiled for training."""

import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gmcrf._kernels.cpu import release_memory
from gmcrf.graph.arrays import Array
from gmcrf.graph.sequences import Sequences
from gmcrf.graph.store import Store
from gmcrf.model.learning.compiling import Gold, Seen, Survey, example_maker, used_up
from gmcrf.model.network import Network
from gmcrf.training.objective import Example, Likelihood, Objective

Renumbering = Callable[[Seen], Seen]  # to the attribute numbers of a network


class Packing(NamedTuple):
    tokens: int  # of a block
    room: float  # bytes; past them, the corpus is mapped from files
    digested: bool  # whether to take a digest of what the features find


class EngineUse(NamedTuple):
    name: str
    exact: bool
    converged: bool


class Holder(Protocol):
    """A shard, or a cluster of them."""

    threads: int  # that work on it at once
    digest: int

    @property
    def examples(self) -> Sequence[Example]:
        """Those in this process."""

    def count(self, survey: Survey, batch: Sequences, gold: Gold, packing: Packing) -> None: ...

    def compile(self, network: Network, renumbered: Renumbering, objective: str, packing: Packing) -> Objective: ...

    def engines(self) -> set[EngineUse]: ...


class Shard:
    def __init__(self, threads: int) -> None:
        self.threads, self.digest = threads, 0
        self.blocks: list[Seen] = []  # between counting and compiling
        self.examples: list[Example] = []
        self._waiting = Store(0)

    def _note(self, *arrays: Array) -> None:
        for array in arrays:
            self.digest = zlib.crc32(np.ascontiguousarray(array).data, self.digest)

    def count(self, survey: Survey, batch: Sequences, gold: Gold, packing: Packing) -> None:
        self._waiting, self.blocks, self.digest = Store(packing.room), [], 0
        release_memory()

        def keep(array: Array) -> Array:
            if packing.digested:
                self._note(array)
            return self._waiting.keep(array)

        for seen in survey.count(batch, gold, packing.tokens, keep):
            self.blocks.append(seen)
            for group in seen.graph.groups if packing.digested else ():
                self._note(group.scopes, group.offsets)
            self._waiting.release()

    def compile(self, network: Network, renumbered: Renumbering, objective: str, packing: Packing) -> Likelihood:
        store = Store(packing.room)
        make = example_maker(network, objective, store.keep)

        def work(seen: Seen) -> Example:
            made = make(renumbered(seen))
            self._waiting.release()
            return made

        self.examples = used_up(work, self.blocks, self.threads)
        self._waiting = Store(0)
        release_memory()
        return Likelihood(network.scorer, self.examples, self.threads, store.release)

    def engines(self) -> set[EngineUse]:
        engines = (example.block.engine for example in self.examples)
        return {EngineUse(e.name, e.exact, e.progress is None or e.progress.converged) for e in engines}
