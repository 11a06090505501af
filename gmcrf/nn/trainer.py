"""The trainers that work through torch.optim, and so can train emitters."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from gmcrf.checks import COUNT, FLAG, Rule, above, check_fields, instance_of, number, optional
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.labels.evidence import Evidence
from gmcrf.nn.emitters.network import usable_device
from gmcrf.nn.emitters.run import LazyAdamW, TorchRun
from gmcrf.training.trainers import Problem, Trainer

JITTER = 0.1  # lengths within this fraction of each other may share a batch
RUN_TOKENS = 160  # of consecutive sentences, which about fill an encoder's window
FRACTION = Rule(lambda value: number(0).holds(value) and value <= 1, "from 0 to 1")
DEVICE = instance_of(str, 'the name of a device, such as "cuda"')


class Minibatched(Trainer):
    """A trainer whose blocks are its batches. Each holds sequences of about one length, and so needs little padding."""

    batch_tokens: int

    max_iter = 25
    trains_emitters = True
    fewest_steps = 32  # an epoch; a small corpus gets small batches

    def __post_init__(self) -> None:
        clip = Rule(lambda value: value == math.inf or above(0).holds(value), above(0).wanted)
        check_fields(self, batch_tokens=COUNT, clip=clip, average=FLAG, bfloat16=optional(FLAG))

    def block_size(self, batch: Sequences, gold: Sequence[Evidence], most: int) -> int:
        return max(min(self.batch_tokens, batch.size // self.fewest_steps), 1)

    def order(self, lengths: Array, seed: int) -> Array:
        return np.argsort(lengths * np.random.default_rng(seed).uniform(1, 1 + JITTER, len(lengths)), kind="stable")


@dataclass(frozen=True, kw_only=True)
class TorchTrainer(Minibatched):
    """Trains with any torch optimiser. An iteration is an epoch.

    `c1` and `c2` apply to the templates' weights, and not to the networks'.

    Args:
        optimizer: A function from a list of parameter groups to an optimiser, such as
            `functools.partial(torch.optim.SGD, lr=0.1)`. None is the one that `Adam()` uses.
        parameter_groups: Options for the parameters whose names match a pattern, such as
            `{"encoder.*": {"lr": 2e-5}}`. The first match counts. A module's parameters are named `encoder.…`, the
            layers above it `head.…` and `members.…`, and the templates' weights `templates`.
        scheduler: A function from the optimiser and the number of steps in an epoch to a scheduler, which is stepped
            after each batch. None keeps the rates constant.
        device: Where the networks are trained. Inference and the fitted model stay on the CPU.
        batch_tokens: About so many tokens make a step.
        clip: The largest norm of the gradient of the loss per token.
        average: Whether the model is a running average of the weights, in which late ones count most.
        bfloat16: Whether networks multiply in it while training. None: a BiLSTM does, on a CPU where that is quick.
    """

    # A function's repr differs from run to run, and the trainer's identifies a checkpoint.
    optimizer: Callable[[list[dict[str, Any]]], Optimizer] | None = field(default=None, repr=False)
    parameter_groups: Mapping[str, Mapping[str, Any]] | None = None
    scheduler: Callable[[Optimizer, int], LRScheduler] | None = field(default=None, repr=False)
    device: str | torch.device = "cpu"
    batch_tokens: int = 400
    clip: float = 1.0
    average: bool = True
    bfloat16: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        groups = Rule(
            lambda value: isinstance(value, Mapping) and all(isinstance(one, Mapping) for one in value.values()),
            'a dict such as {"encoder.*": {"lr": 1e-5}}',
        )
        check_fields(
            self,
            optimizer=optional(Rule(callable, "a function that makes one, such as partial(torch.optim.SGD, lr=0.1)")),
            parameter_groups=optional(groups),
            scheduler=optional(Rule(callable, "a function of the optimiser and the steps in an epoch")),
            device=instance_of(str | torch.device, "a torch device or its name"),
        )

    def optimiser(self, problem: Problem) -> TorchRun:
        usable_device(self.device)
        return TorchRun(self, problem)


@dataclass(frozen=True)
class Adam(Minibatched):
    """The emitters' default trainer: AdamW with a falling rate. An iteration is an epoch.

    `c1` and `c2` apply to the templates' weights, and not to the networks'. Nothing in the schedule depends on when
    training will end, so a run can be resumed and extended.

    Args:
        rate: The learning rate, which epoch e, from 0, divides by 1 + decay * e.
        weight_decay: Each step shrinks the networks' weights by this times the rate.
        batch_tokens: About so many tokens make a step.
        clip: The largest norm of the gradient of the loss per token.
        average: Whether the model is a running average of the weights, in which late ones count most.
        bfloat16: Whether networks multiply in it while training. None: a BiLSTM does, where that is quick.
        device: Where the networks are trained, such as "cuda".
    """

    rate: float = LazyAdamW.RATE
    decay: float = 0.05
    weight_decay: float = LazyAdamW.WEIGHT_DECAY
    batch_tokens: int = 400
    clip: float = 1.0
    average: bool = True
    bfloat16: bool | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, rate=above(0), decay=number(0, 1e30), weight_decay=FRACTION, device=DEVICE)

    def optimiser(self, problem: Problem) -> TorchRun:
        trainer = TorchTrainer(
            optimizer=partial(LazyAdamW, lr=self.rate, weight_decay=self.weight_decay),
            scheduler=lambda optimizer, steps: LambdaLR(optimizer, lambda step: 1 / (1 + self.decay * (step // steps))),
            clip=self.clip,
            average=self.average,
            bfloat16=self.bfloat16,
            device=self.device,
        )
        return trainer.optimiser(problem)


@dataclass(frozen=True)
class FineTuning(Minibatched):
    """The default trainer of a `FineTunedEncoder`: AdamW, with rates that rise and then fall to 0 at the last epoch.

    A batch holds runs of consecutive sentences, which the encoder reads together.

    Args:
        rate: The encoder's greatest learning rate.
        head_rate: That of the new layers above it.
        template_rate: That of the transitions and any other templates. They are few, and have far to go.
        warm_up: The share of all steps over which the rates rise.
        batch_tokens: About so many tokens make a step; fewer in a small corpus, which needs as many steps.
        clip: The largest norm of the gradient of the loss per token.
        bfloat16: Whether the encoder multiplies in it while training. None: it does where that is quick.
        device: Where the encoder is trained, such as "cuda".
    """

    rate: float = 5e-5
    head_rate: float = 1e-3
    template_rate: float = 1e-2
    warm_up: float = 0.1
    batch_tokens: int = 500
    clip: float = 1.0
    bfloat16: bool | None = None
    device: str = "cpu"

    max_iter = 3
    average = False
    fewest_steps = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        check_fields(self, rate=above(0), head_rate=above(0), template_rate=above(0), warm_up=FRACTION, device=DEVICE)

    def order(self, lengths: Array, seed: int) -> Array:
        runs = (np.cumsum(lengths) - lengths) // RUN_TOKENS
        return np.argsort(np.random.default_rng(seed).permutation(runs[-1] + 1)[runs], kind="stable")

    def optimiser(self, problem: Problem) -> TorchRun:
        def schedule(optimizer: Optimizer, epoch_steps: int) -> LRScheduler:
            steps = epoch_steps * (problem.max_iter or self.max_iter)
            rising = self.warm_up * steps
            return LambdaLR(optimizer, lambda n: min((n + 1) / (rising + 1), max(steps - n, 0) / (steps - rising + 1)))

        trainer = TorchTrainer(
            optimizer=partial(LazyAdamW, lr=self.head_rate, weight_decay=0.01),
            parameter_groups={"encoder.*": {"lr": self.rate}, "templates": {"lr": self.template_rate}},
            scheduler=schedule,
            clip=self.clip,
            average=self.average,
            bfloat16=self.bfloat16,
            device=self.device,
        )
        return trainer.optimiser(problem)
