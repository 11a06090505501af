"""The part of a corpus that one process holds, compiled for training."""

import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gmcrf._kernels.cpu import release_memory
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.data.store import Store
from gmcrf.model.fit.compiling import CorpusCounter, FeaturizedBlock, Gold, example_maker, used_up
from gmcrf.model.fitted import FittedModel
from gmcrf.training.objectives.likelihood import Likelihood, Objective, TrainingBlock

Renumbering = Callable[[FeaturizedBlock], FeaturizedBlock]  # to the attribute numbers of a network


class Packing(NamedTuple):
    tokens: int  # of a block
    room: float  # bytes; past them, the corpus is mapped from files
    digested: bool  # whether to take a digest of what the features find


class EngineUse(NamedTuple):
    name: str
    exact: bool
    converged: bool


class CorpusStore(Protocol):
    """A shard, or a cluster of them."""

    threads: int  # that work on it at once
    digest: int

    @property
    def examples(self) -> Sequence[TrainingBlock]:
        """Those in this process."""

    def count(self, counter: CorpusCounter, batch: Sequences, gold: Gold, packing: Packing) -> None: ...

    def compile(self, fitted: FittedModel, renumbered: Renumbering, objective: str, packing: Packing) -> Objective: ...

    def engines(self) -> set[EngineUse]: ...


class Shard:
    def __init__(self, threads: int) -> None:
        self.threads, self.digest = threads, 0
        self.blocks: list[FeaturizedBlock] = []  # between counting and compiling
        self.examples: list[TrainingBlock] = []
        self._waiting = Store(0)

    def _note(self, *arrays: Array) -> None:
        for array in arrays:
            self.digest = zlib.crc32(np.ascontiguousarray(array).data, self.digest)

    def count(self, counter: CorpusCounter, batch: Sequences, gold: Gold, packing: Packing) -> None:
        self._waiting, self.blocks, self.digest = Store(packing.room), [], 0
        release_memory()

        def keep(array: Array) -> Array:
            if packing.digested:
                self._note(array)
            return self._waiting.keep(array)

        for seen in counter.count(batch, gold, packing.tokens, keep):
            self.blocks.append(seen)
            for group in seen.graph.groups if packing.digested else ():
                self._note(group.scopes, group.offsets)
            self._waiting.release()

    def compile(self, fitted: FittedModel, renumbered: Renumbering, objective: str, packing: Packing) -> Likelihood:
        store = Store(packing.room)
        make = example_maker(fitted, objective, store.keep)

        def work(seen: FeaturizedBlock) -> TrainingBlock:
            made = make(renumbered(seen))
            self._waiting.release()
            return made

        self.examples = used_up(work, self.blocks, self.threads)
        self._waiting = Store(0)
        release_memory()
        return Likelihood(fitted.scorer, self.examples, self.threads, store.release)

    def engines(self) -> set[EngineUse]:
        engines = (example.block.plan for example in self.examples)
        return {EngineUse(e.name, e.exact, e.progress is None or e.progress.converged) for e in engines}
