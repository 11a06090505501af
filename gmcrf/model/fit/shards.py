"""The part of a corpus that one process holds, compiled for training."""

import zlib
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from gmcrf._kernels.cpu import release_memory
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.data.store import Store
from gmcrf.model.fit.compiling import CorpusCounter, FeaturizedBlock, Gold, block_compiler
from gmcrf.model.fit.margins import with_margins
from gmcrf.model.fitted import FittedModel
from gmcrf.threads import Allowing, each
from gmcrf.training.objectives.likelihood import Likelihood, Objective, TrainingBlock

Renumbering = Callable[[FeaturizedBlock], FeaturizedBlock]  # to the attribute numbers of a model


class Packing(NamedTuple):
    """How to cut a corpus into blocks, and where to hold them."""

    tokens: int  # of a block
    room: float  # bytes; past them, the corpus is mapped from files
    order: Array | None = None  # of the sequences, if not the corpus's own
    digested: bool = False  # whether to take a digest of what the features find


class EngineUse(NamedTuple):
    name: str
    exact: bool
    converged: bool
    follows_marginals: bool
    fits_marginals: bool


class CorpusStore(Protocol):
    """Holds a corpus while it is counted, compiled and trained on: a `Shard`, or a `Cluster` of them."""

    threads: int  # that work on it at once
    digest: int

    def count(self, counter: CorpusCounter, batch: Sequences, gold: Gold, packing: Packing) -> None: ...

    def compile(self, fitted: FittedModel, renumber: Renumbering, objective: str, packing: Packing) -> Objective: ...

    def engines(self) -> set[EngineUse]: ...


class Shard:
    """A `CorpusStore` in this process."""

    def __init__(self, threads: int) -> None:
        self.threads, self.digest = threads, 0
        self.blocks: list[FeaturizedBlock] = []  # between counting and compiling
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

        with Allowing(self.threads):
            for block in counter.count(batch, gold, packing.tokens, keep, packing.order):
                self.blocks.append(block)
                for group in block.graph.groups if packing.digested else ():
                    self._note(group.scopes, group.offsets)
                self._waiting.release()

    def compile(self, fitted: FittedModel, renumber: Renumbering, objective: str, packing: Packing) -> Likelihood:
        store = Store(packing.room)
        compile_block = block_compiler(fitted, objective, store.keep)
        waiting, self.blocks = dict(enumerate(self.blocks)), []

        def work(number: int) -> TrainingBlock:
            compiled = compile_block(renumber(waiting.pop(number)))  # so the corpus is never held twice
            self._waiting.release()
            return compiled

        self._likelihood = Likelihood(
            fitted.scorer, each(work, list(waiting), self.threads), self.threads, store.release
        )
        self._waiting = Store(0)
        release_memory()
        return with_margins(self._likelihood, fitted.structure)

    def engines(self) -> set[EngineUse]:
        uses = set()
        for plan in self._likelihood.plans():
            converged = plan.progress is None or plan.progress.converged
            uses.add(EngineUse(plan.name, plan.exact, converged, plan.follows_marginals, plan.fits_marginals))
        return uses
