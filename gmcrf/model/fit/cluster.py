"""Training on Dask. Each worker holds a shard, and an iteration sends it the weights and takes back a gradient."""

import ctypes
import hashlib
import os
import pickle
import platform
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any, cast

import numpy as np

from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.sequences import Sequences
from gmcrf.data.sharded import Outline, Pieces, shelved
from gmcrf.data.store import Store
from gmcrf.errors import DataError
from gmcrf.features.extraction import CliqueFeatures, Numbering
from gmcrf.io.columns.corpus import read
from gmcrf.io.files import FilePath
from gmcrf.model.fit.compiling import CorpusCounter, FeaturizedBlock, Gold
from gmcrf.model.fit.shards import EngineUse, Packing, Renumbering, Shard
from gmcrf.model.fit.streams import Files
from gmcrf.model.fitted import FittedModel
from gmcrf.potentials import counting
from gmcrf.potentials.counting import Counts
from gmcrf.potentials.sparse import SparseWeights
from gmcrf.structures.base import Structure
from gmcrf.threads import together
from gmcrf.training.objectives.likelihood import TrainingBlock, shares_of

try:
    import cloudpickle
    import distributed
except ModuleNotFoundError:
    raise ModuleNotFoundError('training on a cluster needs Dask: pip install "dask[distributed]"') from None

CONNECT_SECONDS, WORKER_SECONDS = 10, 60  # to wait for a scheduler, and for a first or a replacement worker
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, KEPT_BYTES = -1, -3, 1 << 25  # for mallopt
MOST_LOSSES = 3  # of one shard's worker during one call
Stretch = tuple[FilePath, float, float]  # a file, and the fractions of its tokens at which a share begins and ends


def _needed(fitted: FittedModel, numberings: list[Numbering]) -> Array:
    """A mask of all weights but those of attributes that the numberings lack."""
    needed = np.ones(len(fitted.weights), bool)
    for template, numbering in enumerate(numberings):
        for potential, share in fitted.shares(template, needed):
            if isinstance(potential, SparseWeights):
                share[:] = np.repeat(numbering.vocabulary.numbers(potential.vocabulary, False) >= 0, potential.lengths)
    return needed


def _translation(own: Numbering, final: Numbering) -> Callable[[CliqueFeatures], CliqueFeatures]:
    has_attributes = own.vocabulary is not None and final.vocabulary is not None
    numbers = np.append(final.vocabulary.numbers(own.vocabulary, False), np.int32(-1)) if has_attributes else None
    inner = {number: _translation(nested, final.nested[number]) for number, nested in own.nested.items()}
    return partial(counting.renumbered, numbers, inner)


def _keep_freed_memory() -> None:
    """Dask has glibc give back whatever is freed. Fresh pages for each block would take a third of the time."""
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        for option in (M_MMAP_THRESHOLD, M_TRIM_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, KEPT_BYTES)


class Worker:
    """A worker's actor. Its errors come back as results, so that one which is raised means that it is lost."""

    def __init__(self, threads: int | None) -> None:
        _keep_freed_memory()
        self._shard = Shard(threads or distributed.get_worker().state.nthreads)

    def call(self, method: str, arguments: bytes) -> bytes:
        try:
            return cloudpickle.dumps((getattr(self, method)(*pickle.loads(arguments)), None))
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}, on the worker {distributed.get_worker().address}"
            return cloudpickle.dumps((None, DataError(cause)))
        except Exception as error:
            return cloudpickle.dumps((None, error))

    def sizes(self, paths: list[FilePath]) -> list[int]:
        return list(map(os.path.getsize, paths))

    def read(
        self, stretches: list[Stretch], options: dict[str, Any], digests: dict[FilePath, str]
    ) -> tuple[list[Outline], list[Any], dict[FilePath, str]]:
        """`digests` has those of the files that were read before. It is returned with the others'."""
        store, self._pieces, y = Store(0), [], list[Any]()
        for path, *fractions in stretches:
            with open(path, "rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            if digests.setdefault(path, digest) != digest:
                raise DataError(f"{path}: the file has changed during training, so its shard cannot be built again")
            batch, labels = read(path, **options)
            begin, end = batch.offsets.searchsorted(np.multiply(fractions, batch.size)).tolist()
            self._pieces.append(shelved(batch.part(begin, end), store))
            y += labels[begin:end]
        return [outline for outline, _ in self._pieces], y, digests

    def piece(self, number: int) -> Sequences:
        return self._pieces[number][1]()

    def count(self, structure: Structure, gold: Gold, packing: Packing) -> tuple[list[Counts], int]:
        counter = CorpusCounter(structure)
        self._shard.count(counter, Pieces(self._pieces), gold, packing)
        self._numberings = counter.numberings()
        return counter.counts(), self._shard.digest

    def hold(self, blocks: list[FeaturizedBlock], numberings: list[Numbering]) -> None:
        """In place of reading and counting."""
        self._shard.blocks, self._numberings = blocks, numberings

    def compile(self, fitted: FittedModel, objective: str, packing: Packing) -> tuple[Array, float, bool]:
        """Returns a mask of the weights that it needs, and its objective's noise and exactness."""
        needed = _needed(fitted, self._numberings)
        fitted = fitted.kept(needed)
        translations = list(map(_translation, self._numberings, fitted.numberings()))

        def renumbered(seen: FeaturizedBlock) -> FeaturizedBlock:
            return seen._replace(observed=[translated(own) for translated, own in zip(translations, seen.observed)])

        self._objective = self._shard.compile(fitted, renumbered, objective, packing)
        del self._numberings
        return needed, self._objective.noise, self._objective.exact

    def evaluate(self, weights: Array) -> tuple[float, Array]:
        # Dask hands over a view of its message, wherever that begins.
        loss, (total, *others) = self._objective.evaluate(np.require(weights, requirements="A"))
        for gradient in others:
            total += gradient
        return loss, total

    def engines(self) -> set[EngineUse]:
        return self._shard.engines()


class Remote:
    """A keeper as the client sees it. If its worker is lost, it is built again on another."""

    def __init__(self, cluster: "Cluster") -> None:
        self._cluster, self.address = cluster, ""
        self._script: dict[str, tuple[Any, ...]] = {}  # the calls that made its state
        self._placed: Any = None

    def ask(self, method: str, *arguments: Any, remember: bool = False) -> Any:
        for _ in range(MOST_LOSSES + 1):
            self._cluster.check_scheduler()
            try:
                if self._placed is None:
                    self._place()
                result, error = self._call(method, arguments)
            except (
                OSError,
                RuntimeError,
                AttributeError,
                distributed.KilledWorker,
                distributed.CancelledError,
            ) as lost:  # a closing client gives the third
                cause, self._placed = lost, None
                time.sleep(0.2)  # for the scheduler to notice too
                continue
            if error is not None:
                raise error
            if remember:
                for stale in ("count", "hold", "compile") if method in ("count", "hold") else ():
                    self._script.pop(stale, None)
                self._script[method] = arguments
            return result
        raise ConnectionError(f"a shard's workers were lost {MOST_LOSSES + 1} times in a row: {cause!r}")

    def close(self) -> None:
        """The worker lets go of the shard."""
        if self._placed is not None and self._cluster.client.status == "running":
            self._placed.cancel()
        self._placed = None
        self._actor: Any = None

    def _place(self) -> None:
        client = self._cluster.client
        self.address = self._cluster.idlest_worker(self)
        self._placed = client.submit(
            Worker, self._cluster.worker_threads, actor=True, pure=False, workers=[self.address]
        )
        with client.as_current():
            self._actor = self._awaited(self._placed)
        for method, arguments in self._script.items():
            if (error := self._call(method, arguments)[1]) is not None:
                raise error

    def _call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if method == "evaluate":  # the long vectors travel without a copy
            return self._awaited(self._actor.evaluate(*arguments)), None
        return pickle.loads(self._awaited(self._actor.call(method, cloudpickle.dumps(arguments))))

    def _awaited(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                self._cluster.check_scheduler()
                if self.address not in self._cluster.client.nthreads():
                    raise ConnectionError(f"the worker {self.address} is gone") from None


class Cluster:
    """Holds a corpus as a Shard does, and is its objective too."""

    examples: Sequence[TrainingBlock] = ()

    def __init__(self, client: Any, threads: int | None) -> None:
        self.client, self.worker_threads, self.digest = client, threads and max(threads, 0), 0
        self._demand: Any = None
        self._remotes = [Remote(self) for _ in self._workers()]
        self.threads = len(self._remotes)
        self._all, self._read = self._remotes[:], cast(Pieces | None, None)  # the second is what the workers have read
        self._local: Shard | None = None

    def check_scheduler(self) -> None:
        if self.client.status != "running":
            raise ConnectionError("the connection to the Dask scheduler is lost")

    def _workers(self) -> list[str]:
        """The workers' addresses, once there is one."""
        self.check_scheduler()
        while not (workers := self.client.nthreads()):
            # An adaptive cluster starts a worker only for a waiting task, and keeps one that holds a result.
            self._demand = self.client.submit(int, pure=False)
            try:
                self.client.wait_for_workers(1, timeout=WORKER_SECONDS)
            except TimeoutError:
                if not getattr(self.client.cluster, "plan", None):  # a worker that is on order may be in a queue
                    raise ConnectionError(f"the Dask scheduler has had no worker for {WORKER_SECONDS} s") from None
        return sorted(workers)

    def idlest_worker(self, remote: Remote) -> str:
        workers, number = self._workers(), self._remotes.index(remote)
        loads = Counter(other.address for other in self._remotes if other is not remote)
        return min(workers, key=lambda address: (loads[address], (workers.index(address) - number) % len(workers)))

    def _each(self, method: str, arguments: Sequence[tuple[Any, ...]], remember: bool = False) -> list[Any]:
        return together(lambda i: self._remotes[i].ask(method, *arguments[i], remember=remember), len(self._remotes))

    def read(self, files: Files) -> tuple[Sequences, list[Any]]:
        """Each worker reads an even share of the bytes. Only labels and lengths come back."""
        paths = [os.path.abspath(path) for path in files.paths]
        bounds = offsets_from(np.maximum(self._remotes[0].ask("sizes", paths), 1))
        shares = []
        for begin, end in pairwise(np.linspace(0, bounds[-1], len(self._remotes) + 1)):
            fractions = np.clip((np.array([[begin], [end]]) - bounds[:-1]) / np.diff(bounds), 0, 1).T.tolist()
            shares.append([(path, *own) for path, own in zip(paths, fractions) if own[0] < own[1]])
        seen: dict[FilePath, str] = {}  # filled now, so that a later replay of this call is checked
        found = self._each("read", [(share, files.options, seen) for share in shares], remember=True)
        seen.update(item for _, _, digests in found for item in digests.items())
        busy = [(remote, outlines, y) for remote, (outlines, y, _) in zip(self._remotes, found) if y]
        self._remotes, self._firsts = [remote for remote, _, _ in busy], offsets_from(len(y) for _, _, y in busy)
        pieces = [(o, partial(remote.ask, "piece", n)) for remote, outlines, _ in busy for n, o in enumerate(outlines)]
        self._read = Pieces(pieces)
        return self._read, [labels for _, _, y in busy for labels in y]

    def count(self, counter: CorpusCounter, batch: Sequences, gold: Gold, packing: Packing) -> None:
        if batch is not self._read:  # the client has the inputs, so it finds their features
            self._local = Shard(1)
            self._local.count(counter, batch, gold, packing)
            self.digest = self._local.digest
            return
        shares = []
        for begin, end in pairwise(self._firsts):
            known = [layer.part(slice(batch.offsets[begin], batch.offsets[end])) for layer in gold.known]
            shares.append((counter.structure, Gold(known, gold.weights[begin:end]), packing))
        counted = self._each("count", shares, remember=True)
        self.digest = hash(tuple(digest for _, digest in counted))
        while counted:
            counter.add(counted.pop(0)[0])

    def compile(self, fitted: FittedModel, renumbered: Renumbering, objective: str, packing: Packing) -> "Cluster":
        if self._local is not None:
            shares = shares_of(list(map(renumbered, self._local.blocks)), len(self._remotes))
            shares += [[]] * (len(self._remotes) - len(shares))
            self._each("hold", [(blocks, fitted.numberings()) for blocks in shares], remember=True)
            self._local = None
        found = self._each("compile", [(fitted, objective, packing)] * len(self._remotes), remember=True)
        masks, noises, exacts = zip(*found)
        self.size, self.noise, self.exact = fitted.scorer.size, sum(noises), all(exacts)
        self._needed = [slice(None) if mask.all() else np.flatnonzero(mask) for mask in masks]
        self._gradients = [np.zeros(self.size, np.float32) for _ in masks]
        return self

    def evaluate(self, weights: Array) -> tuple[float, list[Array]]:
        def work(i: int) -> float:
            loss, self._gradients[i][self._needed[i]] = self._remotes[i].ask("evaluate", weights[self._needed[i]])
            return loss

        return sum(together(work, len(self._remotes))), self._gradients

    def engines(self) -> set[EngineUse]:
        return set().union(*self._each("engines", [()] * len(self._remotes)))

    def close(self) -> None:
        self._demand = None
        for remote in self._all:
            remote.close()


@contextmanager
def connected(client: Any, threads: int | None) -> Iterator[Cluster]:
    """`client` may be a scheduler's address."""
    with ExitStack() as stack:
        if isinstance(client, str):
            try:
                client = distributed.Client(client, timeout=CONNECT_SECONDS, direct_to_workers=True)  # type: ignore[no-untyped-call]
            except OSError:
                raise ConnectionError(f"no Dask scheduler answers at {client}") from None
            stack.enter_context(client)
        elif not isinstance(client, distributed.Client):
            raise TypeError(f"client must be a Dask client or a scheduler's address, not {client!r:.40}")
        cluster = Cluster(client, threads)
        stack.callback(cluster.close)
        yield cluster
