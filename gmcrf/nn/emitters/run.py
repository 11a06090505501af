"""One run of a torch trainer.

A step evaluates one block of the likelihood, in which a live network stands in for each emitter's potential. The
engines give marginal minus gold for its cliques, and that is the gradient which the network takes back.
"""

import io
import math
import zlib
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.optim.adamw import adamw

from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.engines.tables import cells
from gmcrf.errors import DataError
from gmcrf.nn.emitters.inputs import share_rarity
from gmcrf.nn.emitters.network import Design, add_to_table, seeded, torch_threads
from gmcrf.nn.emitters.potential import EmitterWeights
from gmcrf.potentials.base import Potential
from gmcrf.training.trainers import Iterate, Optimiser, Problem, State

if TYPE_CHECKING:
    from gmcrf.nn.trainer import TorchTrainer

AVERAGE_EVERY, RECENCY = 8, 5  # the n-th weights that are sampled count in the average as n ** RECENCY
MOST_THREADS = 8  # a step is too small to share among more


class LazyAdamW(torch.optim.AdamW):
    """AdamW that also takes sparse gradients. Of such an embedding, only the batch's rows move or forget."""

    RATE, WEIGHT_DECAY = 3e-3, 0.1

    def __init__(self, groups: Iterable[dict[str, Any]], lr: float = RATE, weight_decay: float = WEIGHT_DECAY) -> None:
        super().__init__(groups, lr, betas=(0.9, 0.99), weight_decay=weight_decay, fused=True)

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for tensor in group["params"]:
                if tensor.grad is not None and tensor.grad.is_sparse:
                    self._step_rows(tensor, tensor.grad.coalesce(), group)
                    tensor.grad = None
        super().step()

    def _step_rows(self, tensor: torch.Tensor, gradient: torch.Tensor, group: dict[str, Any]) -> None:
        state, rows = self.state[tensor], gradient.indices()[0]
        if not state:
            state.update(
                step=tensor.new_zeros(()), exp_avg=torch.zeros_like(tensor), exp_avg_sq=torch.zeros_like(tensor)
            )
        wholes = tensor.data, state["exp_avg"], state["exp_avg_sq"]
        values, mean, square = parts = [whole.index_select(0, rows) for whole in wholes]
        adamw(
            [values], [gradient.values()], [mean], [square], [], [state["step"]], fused=True, amsgrad=False,
            maximize=False, lr=group["lr"], beta1=group["betas"][0], beta2=group["betas"][1], eps=group["eps"],
            weight_decay=group["weight_decay"],
        )  # fmt: skip
        for whole, part in zip(wholes, parts):
            whole.index_copy_(0, rows, part)


class LiveNetwork(Potential):
    """Stands in for an emitter's potential. Its weights are in its network, and their gradient goes there."""

    def __init__(
        self, potential: EmitterWeights, start: Array, seed: int, settings: "TorchTrainer", scale: float
    ) -> None:
        network = potential.trained(start) if start.any() else potential.untrained(seed)
        device = torch.device(settings.device)
        self.network = network.to(device).train()
        self.average = self.network.flatten()
        is_quick = potential.emitter.suits_bfloat16(device)
        self._bfloat16, self._scale = is_quick if settings.bfloat16 is None else settings.bfloat16, scale

    def add_scores(self, design: Design | None, prepared: None, table: Table) -> None:
        if design is not None:
            self._scores = self.network(design, self._bfloat16)
            add_to_table(self._scores, design, table)

    def add_gradient(self, design: Design | None, running: None, residuals: Table) -> None:
        if design is not None:
            slopes = cells(residuals).reshape(self._scores.shape) * self._scale
            self._scores.backward(torch.as_tensor(slopes, device=self._scores.device))

    def sample(self, share: float) -> None:
        """Move the average so far towards the present weights."""
        for average, tensor in zip(self.network.views(self.average), self.network.tensors().values()):
            average.lerp_(tensor.detach().float(), share)


class TorchRun(Optimiser):
    """The templates' weights are one more parameter, which stays on the CPU beside the engines."""

    def __init__(self, settings: "TorchTrainer", problem: Problem) -> None:
        self._settings, self._problem, likelihood = settings, problem, problem.likelihood
        self._start = np.zeros(likelihood.size, np.float32) if problem.start is None else problem.start
        self._batches = [
            number for number, block in enumerate(likelihood.blocks) if block.tokens and block.weights.any()
        ]
        self._tokens = sum(likelihood.blocks[number].tokens for number in self._batches)
        self._scale = len(self._batches) / max(self._tokens, 1)  # makes a batch's loss one per token

        potentials = [potential for _, potential in likelihood.scorer.members]
        self._networks: list[tuple[LiveNetwork, slice]] = []
        self._of_templates, self._fingerprint = np.ones(likelihood.size, bool), 0
        for number, (potential, share) in enumerate(zip(potentials, likelihood.scorer.slices)):
            if isinstance(potential, EmitterWeights):
                seed = self._seed(0, len(self._networks))
                potentials[number] = live = LiveNetwork(potential, self._start[share], seed, settings, self._scale)
                self._networks.append((live, share))
                self._of_templates[share] = False
                self._take_inputs(potential, [block.block.designs[number] for block in likelihood.blocks])
        self._likelihood = likelihood.with_potentials(potentials)
        self._templates = torch.tensor(self._start[self._of_templates])
        self._anchor, self._average = self._templates * problem.anchored, self._templates.clone()
        self._gradient = torch.zeros_like(self._templates)

        self._optimizer = (settings.optimizer or LazyAdamW)(self._parameter_groups())
        options = {name for group in (settings.parameter_groups or {}).values() for name in group}
        if unknown := sorted(options - set(self._optimizer.defaults)):
            known = ", ".join(self._optimizer.defaults)
            raise ValueError(f"parameter_groups: the optimiser has no option {unknown[0]!r}; it has {known}")
        self._scheduler = settings.scheduler and settings.scheduler(self._optimizer, max(len(self._batches), 1))
        described = type(self._optimizer), self._optimizer.defaults, type(self._scheduler)
        self._fingerprint = zlib.crc32(ascii(described).encode(), self._fingerprint)
        self._epoch = self._steps = self._samples = 0
        self._last: Iterate | None = None

    def _seed(self, *purpose: int) -> int:
        return int(np.random.SeedSequence([self._problem.seed, *purpose]).generate_state(1)[0])

    def _take_inputs(self, potential: EmitterWeights, designs: list[Design | None]) -> None:
        """Tell an emitter's inputs which ids are rare in the corpus, and add them to the run's fingerprint."""
        self._fingerprint = zlib.crc32(ascii((potential.emitter, potential.vocabularies)).encode(), self._fingerprint)
        for by_block in zip(*(design.inputs for design in designs if design is not None)):
            share_rarity(by_block)
            for array in (array for packed in by_block for array in packed.arrays()):
                self._fingerprint = zlib.crc32(np.ascontiguousarray(array).data, self._fingerprint)

    def _parameter_groups(self) -> list[dict[str, Any]]:
        """The first holds the templates' weights, which have `c2` in place of weight decay."""
        patterns = self._settings.parameter_groups or {}
        named = [
            pair for live, _ in self._networks for pair in live.network.named_parameters() if pair[1].requires_grad
        ]
        names = ["templates", *(name for name, _ in named)]
        unused = [pattern for pattern in patterns if not any(fnmatchcase(name, pattern) for name in names)]
        if unused:
            raise ValueError(
                f"parameter_groups: {unused[0]!r} matches no parameter; they have names such as {names[:4]}"
            )
        first, *others = (next((pattern for pattern in patterns if fnmatchcase(name, pattern)), "") for name in names)
        members: dict[str, list[torch.Tensor]] = {}
        for pattern, (_, tensor) in zip(others, named):
            members.setdefault(pattern, []).append(tensor)
        templates = {**patterns.get(first, {}), "params": [self._templates], "weight_decay": 0.0}
        return [templates, *({**patterns.get(pattern, {}), "params": tensors} for pattern, tensors in members.items())]

    def iterates(self) -> Iterator[Iterate]:
        if self._last is None:
            likelihood = self._problem.likelihood
            prepared = likelihood.scorer.prepare(self._start)
            self._last = self._iterate(sum(likelihood.by_sum(number, prepared)[0] for number in self._batches), 0)
        threads, device = min(self._problem.threads, MOST_THREADS), torch.device(self._settings.device)
        while True:
            yield self._last
            order = np.random.default_rng(self._seed(1, self._epoch)).permutation(self._batches).tolist()
            with torch_threads(threads), seeded(self._seed(2, self._epoch), device), torch.enable_grad():
                losses, norms = np.reshape([self._step(number) for number in order], (-1, 2)).T
                self._sample()
            self._epoch += 1
            self._last = self._iterate(float(losses.sum()), float(norms.sum()) / max(len(norms), 1))

    def _iterate(self, loss: float, norm: float) -> Iterate:
        """After the start, the loss is summed as the epoch goes, with dropout."""
        problem, moved = self._problem, (self._templates - self._anchor).double()
        objective = problem.unit * loss + float(problem.c1 * moved.abs().sum() + problem.c2 * moved.square().sum())
        return Iterate(objective, norm, int(np.count_nonzero(self.weights())), self._steps)

    def _step(self, number: int) -> tuple[float, float]:
        """Learn from one block. Return its loss, and the norm of its gradient per token."""
        likelihood, problem = self._likelihood, self._problem
        self._optimizer.zero_grad()
        loss = likelihood.evaluate_blocks(
            [number], likelihood.scorer.prepare(self._templates.numpy()), self._gradient.numpy()
        )
        share = likelihood.blocks[number].tokens / self._tokens / problem.unit  # of the penalties
        is_adam = isinstance(self._optimizer, torch.optim.Adam | torch.optim.AdamW)
        moved = self._templates - self._anchor
        if problem.c1 and not is_adam:
            self._gradient.add_(moved.sign(), alpha=problem.c1 * share)
        self._templates.grad = self._gradient.add_(moved, alpha=2 * problem.c2 * share).mul_(self._scale)
        norm = self._clip()
        self._optimizer.step()
        if problem.c1 and is_adam:
            self._shrink(problem.c1 * share * self._scale)
        if self._scheduler is not None:
            self._scheduler.step()
        self._steps += 1
        if self._steps % AVERAGE_EVERY == 0:
            self._sample()
        return loss, norm

    def _clip(self) -> float:
        """Limit the gradient's norm, and return what it was. torch's `clip_grad_norm_` refuses sparse gradients."""
        gradients = []
        for tensor in (tensor for group in self._optimizer.param_groups for tensor in group["params"]):
            if tensor.grad is not None and tensor.grad.is_sparse:
                tensor.grad = (
                    tensor.grad.coalesce() if isinstance(self._optimizer, LazyAdamW) else tensor.grad.to_dense()
                )
            if tensor.grad is not None:
                gradients.append(tensor.grad.values() if tensor.grad.is_sparse else tensor.grad)
        norm = math.sqrt(sum(float(gradient.ravel() @ gradient.ravel()) for gradient in gradients))
        if not math.isfinite(norm):
            raise DataError(f"the gradient is not finite in epoch {self._epoch + 1}; try a lower learning rate")
        for gradient in gradients if norm > self._settings.clip else ():
            gradient.mul_(self._settings.clip / norm)
        return norm

    def _shrink(self, l1: float) -> None:
        """Take the proximal step of the L1 penalty, at each weight's own rate. It leaves exact zeros."""
        group, state = self._optimizer.param_groups[0], self._optimizer.state[self._templates]
        square = state["exp_avg_sq"] / (1 - group["betas"][1] ** float(state["step"]))
        pull = group["lr"] * l1 / (square.sqrt_() + group["eps"])
        self._templates.sub_((self._templates - self._anchor).clamp_(-pull, pull))

    def _sample(self) -> None:
        self._samples += 1
        share = (RECENCY + 1) / (self._samples + RECENCY) if self._settings.average else 1
        self._average.lerp_(self._templates, share)
        for live, _ in self._networks:
            live.sample(share)

    def weights(self) -> Array:
        weights, average = np.empty_like(self._start), self._average
        if self._problem.c1:  # what the penalty holds at rest stays exactly there
            average = torch.where(self._templates == self._anchor, self._anchor, average)
        weights[self._of_templates] = average.numpy()
        for live, share in self._networks:
            weights[share] = live.average.cpu().numpy()
        return weights

    def _stateful(self) -> list[Any]:
        return [*(live.network for live, _ in self._networks), self._optimizer, *filter(None, [self._scheduler])]

    def _vectors(self) -> list[torch.Tensor]:
        return [self._templates, self._average, *(live.average for live, _ in self._networks)]

    def state(self) -> State:
        assert self._last is not None
        torch.save((self._vectors(), [part.state_dict() for part in self._stateful()]), saved := io.BytesIO())
        counts = {"epoch": self._epoch, "samples": self._samples, "of": self._fingerprint}
        return self._last._asdict() | counts | {"torch": np.frombuffer(saved.getbuffer(), np.uint8)}

    def restore(self, state: State) -> None:
        if state["of"] != self._fingerprint:
            raise DataError(
                "the checkpoint is from another emitter, optimiser or inputs; remove it, or name another file"
            )
        vectors, states = torch.load(io.BytesIO(state["torch"]), map_location="cpu", weights_only=True)
        for vector, saved in zip(self._vectors(), vectors, strict=True):
            vector.copy_(saved)
        for part, saved in zip(self._stateful(), states, strict=True):
            part.load_state_dict(saved)
        self._epoch, self._samples, self._steps = state["epoch"], state["samples"], state["evaluations"]
        self._last = Iterate._make(state[name] for name in Iterate._fields)
