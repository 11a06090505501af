"""The layers under torch's own machinery."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from gmcrf import DataError
from gmcrf.nn import ChainCRF, SkipChainCRF, TreeCRF
from tests.nn.padded import MASK, batch, randomised

BIO = ["O", "B-X", "I-X"]
close = torch.testing.assert_close
# The compiler itself does these while it traces.
pytestmark = pytest.mark.filterwarnings("ignore:.*should not be instantiated", "ignore:The .grad attribute of a Tensor")


class Tagger(torch.nn.Module):
    def __init__(self, backend="auto"):
        super().__init__()
        self.encoder, self.crf = torch.nn.Linear(3, 3), ChainCRF(BIO, "BIO", backend=backend)

    def forward(self, inputs, mask, labels=None):
        emissions = self.encoder(inputs)
        return self.crf.decode(emissions, mask) if labels is None else self.crf(emissions, labels, mask, "token_mean")


def example(rows=6, length=4):
    mask = MASK[:rows, :length].clone()
    return torch.randn(rows, length, 3), mask, torch.randint(2, mask.shape)


def with_gradients(model, loss):
    return loss, torch.autograd.grad(loss, list(model.parameters()))


def test_compiled_as_one_graph_for_all_shapes():
    model = randomised(Tagger(), torch.float32)

    def step(inputs, mask, labels):
        losses = model.crf(inputs, labels, mask, "none")
        log_z = model.crf.log_partition(inputs, mask) + model.crf.decode(inputs, mask, labels).sum()
        return model(inputs, mask, labels) + losses.square().mean() + log_z.sum(), model(inputs, mask)

    compiled = torch.compile(step, backend="aot_eager", fullgraph=True, dynamic=True)
    for stance, arguments in (("default", example(5, 2)), ("fail_on_recompile", example())):
        with torch.compiler.set_stance(stance):
            loss, paths = compiled(*arguments)
        close(with_gradients(model, loss), with_gradients(model, step(*arguments)[0]))
        close(paths, step(*arguments)[1])
    inputs, mask, labels = example()
    labels[3, 0] = 2
    with pytest.raises(DataError, match="row 3, position 0: the gold is forbidden"):
        compiled(inputs, mask, labels)


def test_other_calls_run_between_compiled_graphs():
    chain, tree, (emissions, labels) = randomised(ChainCRF(3)), randomised(TreeCRF(3)), batch()
    parents = torch.arange(-1, 3).expand(6, 4)

    def step(emissions):
        marginals = chain.marginals(2 * emissions, MASK).square().sum()
        marginals += tree.decode(emissions, parents).sum() + chain.entropy(emissions).sum()
        marginals += tree.distribution(emissions, parents).given(labels).log_partition.sum()
        return tree(emissions, parents, labels) + marginals + chain.n_best(emissions, 2)[1].sum()

    layers = torch.nn.ModuleList([chain, tree])
    close(
        with_gradients(layers, torch.compile(step, backend="eager")(emissions)), with_gradients(layers, step(emissions))
    )


def test_exported_for_any_batch_and_length():
    model, file, free = (
        randomised(Tagger(), torch.float32),
        io.BytesIO(),
        {0: torch.export.Dim("b"), 1: torch.export.Dim("t")},
    )
    torch.export.save(torch.export.export(model, example()[:2], dynamic_shapes=(free, free)), file)
    inputs, mask, _ = example(5, 3)
    close(torch.export.load(file).module()(inputs, mask), model(inputs, mask))


def test_an_exported_program_refuses_an_additive_mask():
    inputs, mask, _ = example()
    program = torch.export.export(Tagger(), (inputs, mask.long())).module()
    with pytest.raises(RuntimeError, match="a mask holds only 0 and 1"):
        program(inputs, ~mask * -10000)


def test_exported_in_torchs_own_operators():
    model, (inputs, mask, _) = randomised(Tagger("torch"), torch.float32), example(6, 3)
    program = torch.export.export(model, (inputs * 0, ~mask))
    assert not any("gmcrf" in str(node.target) for node in program.graph.nodes)
    close(program.module()(inputs, mask), model(inputs, mask))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_routes_that_would_lose_the_layer_are_refused():
    model, (inputs, mask, _) = Tagger(), example()
    for convert in (lambda: torch.jit.script(model), lambda: torch.jit.trace(model, (inputs, mask))):
        with pytest.raises(NotImplementedError, match=r"torch\.export"):
            convert()
    for ask in (model.crf.log_partition, model.crf.marginals):
        with forward_ad.dual_level(), torch.no_grad(), pytest.raises(NotImplementedError, match="forward mode"):
            ask(forward_ad.make_dual(inputs, inputs))


def take_distributed_steps(store):
    """Ends its process, because the destructor of torch's process group can hang."""
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=0, world_size=1)
    model, (inputs, mask, labels) = randomised(Tagger(), torch.float32), example()
    shared = DistributedDataParallel(model)
    for step_mask in (mask & False, mask & (torch.arange(4) == 0), mask):
        model.zero_grad()
        shared(inputs, step_mask, labels).backward()
    close([p.grad for p in model.parameters()], with_gradients(model, model(inputs, mask, labels))[1])
    print("the gradients agree", flush=True)
    os._exit(0)


def test_distributed_steps_reach_every_parameter(tmp_path, monkeypatch):
    """A parameter left without a gradient, as by a batch with no pairs or no tokens, would fail the next step."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    script = f"import tests.nn.test_integration as tests; tests.take_distributed_steps({str(tmp_path / 'store')!r})"
    root = Path(__file__).parents[2]
    child = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True, timeout=120)
    assert (child.returncode, child.stdout) == (0, "the gradients agree\n"), child.stderr


def test_activation_checkpoints():
    model, arguments = randomised(Tagger(), torch.float32), example()
    close(
        *(
            with_gradients(model, loss)
            for loss in (checkpoint(model, *arguments, use_reentrant=False), model(*arguments))
        )
    )


@pytest.mark.parametrize("make", [lambda: ChainCRF(BIO, "BIO"), lambda: SkipChainCRF(BIO, "BIO"), lambda: TreeCRF(3)])
def test_built_on_the_meta_device(make):
    with torch.device("meta"):
        new, loaded = make().double(), make()
    torch.use_deterministic_algorithms(True)  # which fills fresh memory with NaN
    try:
        new.to_empty(device="cpu")
    finally:
        torch.use_deterministic_algorithms(False)
    trained, (emissions, _) = randomised(make()), batch()
    loaded.load_state_dict(trained.state_dict(), assign=True)
    structure = () if isinstance(new, ChainCRF) else (torch.arange(-1, 3).expand(6, 4),)
    for layer, twin in ((new, make()), (loaded, trained)):
        assert all(type(p) is torch.nn.Parameter and p.requires_grad for p in layer.parameters())
        close(layer.log_partition(emissions, *structure), twin.log_partition(emissions, *structure))
