"""The emitters' trainer: Adam on batches of sentences of about one length, with averaged weights.

The engines give marginal minus gold for the nodes, and that is the gradient which the networks take back.
Nothing in the schedule depends on when training will end, so a run can be resumed and extended.
"""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
import torch
from torch.optim.adamw import adamw

from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.model.fit.emitting import Corpus
from gmcrf.nn.emitter import Design, EmitterWeights, Scoring, finite, seeded, torch_threads
from gmcrf.potentials.base import Scorer
from gmcrf.training.objectives.likelihood import TrainingBlock
from gmcrf.training.objectives.minibatches import Minibatches, gathered
from gmcrf.training.trainers import History, Iterate, Problem, State

BETAS, EPSILON = (0.9, 0.99), 1e-8
FEWEST_STEPS = 32  # an epoch; a small corpus gets small batches
AVERAGE_EVERY, RECENCY = 8, 5  # the n-th weights that are sampled count in the average as n ** RECENCY
MOST_THREADS = 8  # a step is too small to share among more


@dataclass(frozen=True)
class Adam:
    """An iteration is an epoch. `c1` and `c2` apply to the templates' weights, and not to the networks'.

    Args:
        rate: The learning rate, which epoch e, from 0, divides by 1 + decay * e.
        weight_decay: Each step shrinks the networks' weights by this times the rate.
        batch_tokens: About so many tokens make a step.
        clip: The largest norm of the gradient of the loss per token.
        average: Whether the model is a running average of the weights, in which late ones count most.
        bfloat16: Whether networks multiply in it while training. None: a BiLSTM does, where that is quick.
    """

    rate: float = 3e-3
    decay: float = 0.05
    weight_decay: float = 0.1
    batch_tokens: int = 400
    clip: float = 1.0
    average: bool = True
    bfloat16: bool | None = None

    max_iter = 25
    at_limit = "finished"

    def __post_init__(self) -> None:
        for name, holds, wanted in (
            ("rate", isinstance(self.rate, Real) and 0 < self.rate < math.inf, "a positive number"),
            ("decay", isinstance(self.decay, Real) and 0 <= self.decay < math.inf, "a number of at least 0"),
            ("weight_decay", isinstance(self.weight_decay, Real) and 0 <= self.weight_decay <= 1, "from 0 to 1"),
            ("batch_tokens", isinstance(self.batch_tokens, Integral) and self.batch_tokens > 0, "a positive integer"),
            ("clip", isinstance(self.clip, Real) and self.clip > 0, "a positive number"),
            ("average", self.average in (True, False), "True or False"),
            ("bfloat16", self.bfloat16 in (True, False, None), "True, False or None"),
        ):
            if not holds:
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

    def optimiser(self, problem: Problem) -> "AdamRun":
        return AdamRun(self, problem)


class Moving(NamedTuple):
    """A tensor and Adam's two moments of it, as views of the whole vectors; or some rows of those."""

    values: torch.Tensor
    mean: torch.Tensor
    square: torch.Tensor


class Learner(NamedTuple):
    layer: int
    network: Scoring
    design: Design
    bfloat16: bool
    values: torch.Tensor


class AdamRun:
    """Its vectors hold the templates' weights first, and then each network's."""

    def __init__(self, settings: Adam, problem: Problem) -> None:
        self._settings, self._problem = settings, problem
        self._threads = min(problem.threads, MOST_THREADS)
        corpus: Corpus = problem.corpus
        network, batch = corpus.network, corpus.batch
        linear = [[p for p in own if not isinstance(p, EmitterWeights)] for own in network.potentials]
        scorer = Scorer(network.structure.shapes, linear)
        whole = *network.observed(batch), corpus.gold, corpus.weights
        self._batches = Minibatches(scorer, *whole, network.structure.inference, corpus.objective)
        self._sentences = np.arange(len(batch) + 1) if batch.documents is None else batch.documents
        self._batch_tokens = max(min(settings.batch_tokens, self._batches.tokens // FEWEST_STEPS), 1)

        members = [(layer, potential) for layer, own in enumerate(network.potentials) for potential in own]
        shares = sorted(zip(members, problem.scorer.slices), key=lambda pair: isinstance(pair[0][1], EmitterWeights))
        self._shares = [share for _, share in shares]
        start = np.zeros(problem.scorer.size, np.float32) if problem.start is None else problem.start
        described = [(p.emitter, p.vocabularies) for _, p in members if isinstance(p, EmitterWeights)]
        self._fingerprint = zlib.crc32(ascii(described).encode())
        self._all = Moving(*(torch.zeros(len(start)) for _ in Moving._fields))
        self._learners: list[Learner] = []
        self._moving: list[tuple[torch.Tensor, Moving]] = []
        begin = 0
        for (layer, potential), share in shares:
            own = Moving(*(vector[begin : begin + potential.size] for vector in self._all))
            own.values[:] = torch.tensor(start[share])
            begin += potential.size
            if isinstance(potential, EmitterWeights):
                self._add_learner(layer, potential, own, potential.design(batch))
        self._linear = Moving(*(vector[: scorer.size] for vector in self._all))
        self._anchor = self._linear.values.clone() * problem.anchored
        self._gradient = torch.zeros(scorer.size)
        self._average = self._all.values.clone()
        self._epoch = self._steps = self._samples = 0
        self._last: Iterate | None = None

    def _seed(self, *purpose: int) -> int:
        return int(np.random.SeedSequence([self._problem.seed, *purpose]).generate_state(1)[0])

    def _add_learner(self, layer: int, potential: EmitterWeights, own: Moving, design: Design) -> None:
        network = potential.network(self._seed(0, len(self._learners))).train()
        if not own.values.any():
            own.values[:] = network.flattened()
        network.adopt(own.values)
        for array in (array for source in design.inputs for array in source.arrays()):
            self._fingerprint = zlib.crc32(np.ascontiguousarray(array).data, self._fingerprint)
        views = zip(network.tensors().values(), *map(network.views, own))
        self._moving += [(tensor, Moving(*rest)) for tensor, *rest in views]
        bfloat16 = self._settings.bfloat16
        if bfloat16 is None:
            bfloat16 = potential.emitter.suits_bfloat16 and _has_bfloat16()
        self._learners.append(Learner(layer, network, design, bfloat16, own.values))

    def iterates(self) -> Iterator[Iterate]:
        if self._last is None:
            self._last = self._iterate(self._first_loss(), 0)
        while True:
            yield self._last
            random = np.random.default_rng(self._seed(1, self._epoch))
            with torch_threads(self._threads), seeded(self._seed(2, self._epoch)), torch.enable_grad():
                steps = [self._step(*batch) for batch in self._batches.epoch(self._batch_tokens, random)]
                self._sample()
            self._epoch += 1
            losses, norms = zip(*steps)
            self._last = self._iterate(sum(losses), sum(norms) / len(norms))

    def _first_loss(self) -> float:
        problem = self._problem
        weights = np.zeros(problem.scorer.size, np.float32) if problem.start is None else problem.start
        prepared = problem.scorer.prepare(weights)
        return sum(
            float(e.gold.residuals(e.block.plan, problem.scorer.tables(e.block, prepared), e.weights) @ e.weights)
            for e in problem.examples
        )

    def _iterate(self, loss: float, norm: float) -> Iterate:
        """After the start, the loss is summed as the epoch goes, with dropout."""
        problem, moved = self._problem, (self._linear.values - self._anchor).double()
        objective = problem.unit * loss + float(problem.c1 * moved.abs().sum() + problem.c2 * moved.square().sum())
        return Iterate(objective, norm, int(np.count_nonzero(self.weights())), self._steps)

    def _step(self, instances: Array, taken: TrainingBlock) -> tuple[float, float]:
        """The batch's loss, and the norm of its gradient per token."""
        sentences = gathered(self._sentences, instances)[0]
        tokens = self._batches.tokens_of(instances)
        outputs, added, orders = [], [], []
        for layer, network, design, bfloat16, _ in self._learners:
            scores, rows = network(design, sentences, bfloat16)
            order = tokens.searchsorted(rows)  # the network's rows, as the batch's nodes
            nodes = np.empty(scores.shape, np.float32)
            nodes[order] = finite(scores, rows, design)
            outputs.append(scores)
            added.append((layer, nodes))
            orders.append(order)
        loss, residuals = self._batches.evaluate(taken, self._linear.values.numpy(), self._gradient.numpy(), added)
        scale = 1 / self._batch_tokens
        back = [
            torch.as_tensor(own[order] * scale, device=out.device)
            for own, order, out in zip(residuals, orders, outputs)
        ]
        torch.autograd.backward(outputs, back)
        share = len(tokens) / self._batches.tokens / self._problem.unit  # of the penalties
        self._gradient.add_(self._linear.values - self._anchor, alpha=2 * self._problem.c2 * share).mul_(scale)
        norm = self._update(self._problem.c1 * share * scale)
        if self._steps % AVERAGE_EVERY == 0:
            self._sample()
        return loss, norm

    @torch.no_grad()
    def _update(self, l1: float) -> float:
        """One step of Adam. Of a sparse embedding, only the batch's rows move or forget."""
        parts, gradients, sparse = [self._linear], [self._gradient], []
        for tensor, own in self._moving:
            gradient, tensor.grad = tensor.grad, None
            if gradient is None:
                continue
            if gradient.is_sparse:
                gradient = gradient.coalesce()
                rows = gradient.indices()[0]
                parts.append(Moving(*(vector.index_select(0, rows) for vector in own)))
                gradients.append(gradient.values())
                sparse.append((own, rows, parts[-1]))
            else:
                parts.append(own)
                gradients.append(gradient.contiguous())
        norm = math.sqrt(sum(float(gradient.ravel() @ gradient.ravel()) for gradient in gradients))
        if not math.isfinite(norm):
            raise DataError(f"the gradient is not finite in epoch {self._epoch + 1}; try a lower Adam(rate=...)")
        rate = self._settings.rate / (1 + self._settings.decay * self._epoch)
        excess = torch.tensor(norm / self._settings.clip) if norm > self._settings.clip else None
        self._move(parts[:1], gradients[:1], rate, 0, excess)
        self._move(parts[1:], gradients[1:], rate, self._settings.weight_decay, excess)
        self._steps += 1
        for own, rows, moved in sparse:
            for vector, new in zip(own, moved):
                vector.index_copy_(0, rows, new)
        if l1:  # the proximal step, at each weight's own rate
            pull = rate * l1 / (self._linear.square.div(1 - BETAS[1] ** self._steps).sqrt_() + EPSILON)
            self._linear.values.sub_((self._linear.values - self._anchor).clamp_(-pull, pull))
        return norm

    def _move(
        self, parts: list[Moving], gradients: list[torch.Tensor], rate: float, decay: float, excess: torch.Tensor | None
    ) -> None:
        """The gradients are divided by `excess`."""
        values, means, squares = ([part[field] for part in parts] for field in range(len(Moving._fields)))
        counts = list(torch.full((len(parts),), float(self._steps)).unbind())
        adamw(
            values, gradients, means, squares, [], counts, fused=True, grad_scale=excess, amsgrad=False,
            maximize=False, lr=rate, beta1=BETAS[0], beta2=BETAS[1], eps=EPSILON, weight_decay=decay,
        )  # fmt: skip

    def _sample(self) -> None:
        for learner in self._learners:
            learner.network.write_back(learner.values)
        self._samples += 1
        share = (RECENCY + 1) / (self._samples + RECENCY) if self._settings.average else 1
        self._average.lerp_(self._all.values, share)

    def weights(self) -> Array:
        average = self._average.numpy()
        if self._problem.c1:  # what the penalty holds at rest stays exactly there
            resting = np.flatnonzero((self._linear.values == self._anchor).numpy())
            average = average.copy()
            average[resting] = self._anchor.numpy()[resting]
        weights, begin = np.empty_like(average), 0
        for share in self._shares:
            weights[share] = average[begin : (begin := begin + share.stop - share.start)]
        return weights

    def verdict(self, history: History, tol: float, ended: bool) -> str | None:
        """A noisy loss that stops falling does not show that the model has stopped improving."""
        return None

    def state(self) -> State:
        assert self._last is not None
        vectors = {
            name: vector.numpy() for name, vector in zip(("average", *Moving._fields), (self._average, *self._all))
        }
        return (
            vectors | self._last._asdict() | {"epoch": self._epoch, "samples": self._samples, "of": self._fingerprint}
        )

    def restore(self, state: State) -> None:
        if state["of"] != self._fingerprint:
            raise DataError("the checkpoint is from another emitter or other inputs; remove it, or name another file")
        for name, vector in zip(("average", *Moving._fields), (self._average, *self._all)):
            vector.numpy()[:] = state[name]
        for learner in self._learners:
            learner.network.adopt(learner.values)
        self._epoch, self._samples, self._steps = (int(state[name]) for name in ("epoch", "samples", "evaluations"))
        self._last = Iterate(
            float(state["objective"]), float(state["gradient_norm"]), int(state["active"]), self._steps
        )


def _has_bfloat16() -> bool:
    """Whether the processor has instructions for it. Without them it is slower than float32."""
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
