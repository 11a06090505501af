"""Training on Dask. Each worker holds a shard, and an iteration sends it the weights and takes back a gradient."""

import os
import pickle
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from gmcrf.errors import DataError
from gmcrf.formats.corpus import read
from gmcrf.formats.files import FilePath
from gmcrf.graph.arrays import Array, offsets_from
from gmcrf.graph.pieces import Outline, Pieces, shelved
from gmcrf.graph.sequences import Sequences
from gmcrf.graph.store import Store
from gmcrf.model.compiling import Gold, Seen, Survey, observe
from gmcrf.model.network import Network, Structure
from gmcrf.model.shards import EngineUse, Packing, Shard
from gmcrf.model.streams import Files
from gmcrf.potentials.census import Counts
from gmcrf.threads import together
from gmcrf.training.objective import Example

try:
    import cloudpickle
    import distributed
except ModuleNotFoundError:
    raise ModuleNotFoundError('training on a cluster needs Dask: pip install "dask[distributed]"') from None

CONNECT_SECONDS, WORKER_SECONDS = 10, 60  # to wait for a scheduler, and for a first or a replacement worker
MOST_LOSSES = 3  # of one shard's worker during one call
Stretch = tuple[FilePath, float, float]  # a file, and the fractions of its tokens at which a share begins and ends


def _aligned(vector: Array) -> Array:
    """Dask hands over a view of its message, wherever that begins."""
    return np.require(vector, requirements="A")


class Keeper:
    """A worker's actor. Its errors come back as results, so that one which is raised means that it is lost."""

    def __init__(self, threads: int | None) -> None:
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

    def read(self, stretches: list[Stretch], options: dict[str, Any]) -> tuple[list[Outline], list[Any]]:
        store, self._pieces, y = Store(0), [], list[Any]()
        for path, *fractions in stretches:
            batch, labels = read(path, **options)
            begin, end = batch.offsets.searchsorted(np.multiply(fractions, batch.size)).tolist()
            self._pieces.append(shelved(batch.part(begin, end), store))
            y += labels[begin:end]
        return [outline for outline, _ in self._pieces], y

    def piece(self, number: int) -> Sequences:
        return self._pieces[number][1]()

    def count(self, structure: Structure, gold: Gold, packing: Packing) -> tuple[list[Counts], int]:
        survey, scratch = Survey(structure), Shard(1)
        for _ in survey.count(
            Pieces(self._pieces), gold, packing.tokens, scratch.noting if packing.digested else np.asarray
        ):
            pass
        return survey.counts(), scratch.digest

    def compile(
        self, network: Network, source: Gold | list[Seen], objective: str, packing: Packing
    ) -> tuple[float, bool]:
        """From the gold of the files that it has read, or from the client's blocks."""
        blocks: Any = source
        if isinstance(source, Gold):
            batch = Pieces(self._pieces)
            blocks = observe(network.structure, network.extractors, batch, source, packing.tokens, np.asarray)
        self._objective = self._shard.take(blocks, network, objective, packing.room)
        vars(network).pop("extractors", None)  # their memos make room
        return self._objective.noise, self._objective.exact

    def evaluate(self, weights: Array) -> tuple[float, Array]:
        loss, (total, *others) = self._objective.evaluate(_aligned(weights))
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
            try:
                if self._placed is None:
                    self._place()
                result, error = self._call(method, arguments)
            except (OSError, RuntimeError, distributed.KilledWorker, distributed.CancelledError) as lost:
                cause, self._placed = lost, None
                time.sleep(0.2)  # for the scheduler to notice too
                continue
            if error is not None:
                raise error
            self._script |= {method: arguments} if remember else {}
            return result
        raise ConnectionError(f"a shard's workers were lost {MOST_LOSSES + 1} times in a row: {cause!r}")

    def close(self) -> None:
        """The worker lets go of the shard."""
        if self._placed is not None:
            self._placed.release()
        self._placed = self._actor = None

    def _place(self) -> None:
        client = self._cluster.client
        self.address = self._cluster.idlest_worker(self)
        self._placed = client.submit(
            Keeper, self._cluster.worker_threads, actor=True, pure=False, workers=[self.address]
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
                if self.address not in self._cluster.client.nthreads():
                    raise ConnectionError(f"the worker {self.address} is gone") from None


class Cluster:
    """Holds a corpus as a Shard does, and is its objective too."""

    examples: Sequence[Example] = ()

    def __init__(self, client: Any, threads: int | None) -> None:
        self.client, self.worker_threads, self.digest = client, threads and max(threads, 0), 0
        self._remotes = [Remote(self) for _ in self._workers()]
        self.threads = len(self._remotes)
        self._firsts: Array | None = None  # if the workers read files: each one's sequences

    def _workers(self) -> list[str]:
        try:
            self.client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise ConnectionError(f"the Dask scheduler has had no worker for {WORKER_SECONDS} s") from None
        return sorted(self.client.nthreads())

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
        found = self._each("read", [(share, files.options) for share in shares], remember=True)
        busy = [(remote, outlines, y) for remote, (outlines, y) in zip(self._remotes, found) if y]
        self._remotes, self._firsts = [remote for remote, _, _ in busy], offsets_from(len(y) for _, _, y in busy)
        pieces = [(o, partial(remote.ask, "piece", n)) for remote, outlines, _ in busy for n, o in enumerate(outlines)]
        self._read = Pieces(pieces)
        return self._read, [labels for _, _, y in busy for labels in y]

    def count(self, survey: Survey, batch: Sequences, gold: Gold, packing: Packing) -> None:
        self._packing, self._golds = packing, []
        if self._firsts is None or batch is not self._read:  # the client has the inputs, so it finds their features
            self._local = Shard(1)
            self._local.count(survey, batch, gold, packing)
            self.digest = self._local.digest
            return
        for begin, end in pairwise(self._firsts):
            tokens = slice(batch.offsets[begin], batch.offsets[end])
            self._golds.append(Gold([layer.part(tokens) for layer in gold.known], gold.weights[begin:end]))
        counted = self._each("count", [(survey.structure, own, packing) for own in self._golds])
        self.digest = hash(tuple(digest for _, digest in counted))
        while counted:
            survey.add(counted.pop(0)[0])

    def compile(self, survey: Survey, network: Network, objective: str) -> "Cluster":
        sources: Sequence[Any] = self._golds
        if not sources:
            blocks, count = list(map(survey.renumbered, self._local.blocks)), len(self._remotes)
            sources = [blocks[len(blocks) * i // count : len(blocks) * (i + 1) // count] for i in range(count)]
            del self._local
        found = self._each("compile", [(network, own, objective, self._packing) for own in sources], remember=True)
        self.size = network.scorer.size
        self.noise, self.exact = sum(noise for noise, _ in found), all(exact for _, exact in found)
        return self

    def evaluate(self, weights: Array) -> tuple[float, list[Array]]:
        losses, gradients = zip(*self._each("evaluate", [(weights,)] * len(self._remotes)))
        return sum(losses), list(map(_aligned, gradients))

    def engines(self) -> set[EngineUse]:
        return set().union(*self._each("engines", [()] * len(self._remotes)))

    def close(self) -> None:
        for remote in self._remotes:
            remote.close()


@contextmanager
def connected(client: Any, threads: int | None) -> Iterator[Cluster]:
    """`client` may be a scheduler's address."""
    with ExitStack() as stack:
        if isinstance(client, str):
            try:
                client = distributed.Client(client, timeout=CONNECT_SECONDS, direct_to_workers=True)
            except OSError:
                raise ConnectionError(f"no Dask scheduler answers at {client}") from None
            stack.enter_context(client)
        elif not isinstance(client, distributed.Client):
            raise TypeError(f"client must be a Dask client or a scheduler's address, not {client!r:.40}")
        cluster = Cluster(client, threads)
        stack.callback(cluster.close)
        yield cluster
