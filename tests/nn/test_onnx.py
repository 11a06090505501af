"""`decode` inside a user's module, through `torch.onnx.export` and onnxruntime."""

import pytest
import torch

from gmcrf.compat.torchcrf import CRF
from gmcrf.nn import UNKNOWN, ChainCRF

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")  # the exporters' own
LABELS = ["O", "B-X", "I-X", "E-X", "S-X"]


class Tagger(torch.nn.Module):
    def __init__(self, crf, call):
        super().__init__()
        torch.manual_seed(0)
        self.embedding, self.crf, self.call = torch.nn.Embedding(50, 5), crf, call
        for parameter in crf.parameters():
            torch.nn.init.normal_(parameter)

    def forward(self, ids, mask):
        return self.call(self.crf, self.embedding(ids), mask)


def batch(*shape):
    return torch.randint(50, shape), (torch.rand(shape) < 0.7).long()


def export(model, path, dynamo=False, **options):
    if dynamo:
        pytest.importorskip("onnxscript")
        options["dynamic_shapes"] = [dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)] * 2
    else:
        options["dynamic_axes"] = {name: {0: "batch", 1: "length"} for name in ("ids", "mask")}
    torch.onnx.export(model.eval(), batch(2, 3), path, input_names=["ids", "mask"], dynamo=dynamo, **options)
    onnx.checker.check_model(path, full_check=True)
    assert [node.op_type for node in onnx.load(path).graph.node].count("Scan") == 2
    session = onnxruntime.InferenceSession(path)
    names = [value.name for value in session.get_inputs()]
    return lambda *inputs: torch.from_numpy(session.run(None, dict(zip(names, map(torch.Tensor.numpy, inputs))))[0])


def with_evidence(crf, emissions, mask):
    return crf.decode(emissions, mask, allowed=torch.where(emissions[..., 0] > 1, 0, UNKNOWN))


@pytest.mark.parametrize(
    ("dynamo", "options", "dtype", "call"),
    [
        (True, {}, torch.float32, with_evidence),
        (False, {}, torch.float32, with_evidence),
        (False, {"batch_first": False}, torch.float64, ChainCRF.decode),
        (False, {"backend": "torch"}, torch.float32, lambda crf, emissions, _: crf.decode(emissions)),
    ],
)
def test_the_paths_are_decodes_at_any_size(dynamo, options, dtype, call, tmp_path):
    model = Tagger(ChainCRF(LABELS, "IOBES", forbid=[("S-X", "S-X")], **options), call).to(dtype)
    run = export(model, tmp_path / "model.onnx", dynamo)
    for shape in [(1, 1), (30, 1), (30, 7), (3, 1000), (2, 0)]:
        inputs = batch(*shape)
        assert run(*inputs).equal(model(*inputs))


def test_the_stand_in_for_pytorch_crf_exports_padded_paths(tmp_path):
    model, inputs = Tagger(CRF(5), CRF.decode), batch(9, 4)
    assert model.crf.names(export(model, tmp_path / "model.onnx", opset_version=13)(*inputs)) == model(*inputs)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize(
    "call",
    [
        ChainCRF.marginals,
        ChainCRF.spans,
        lambda crf, emissions, mask: crf(emissions, mask),
        lambda crf, emissions, mask: crf.n_best(emissions, 2),
        lambda crf, emissions, mask: crf.names(crf.decode(emissions)),
    ],
)
def test_other_calls_are_refused(call, tmp_path):
    with pytest.raises(NotImplementedError, match="cannot be exported to ONNX"):
        export(Tagger(ChainCRF(LABELS), call), tmp_path / "model.onnx")


def test_an_early_opset_is_refused(tmp_path):
    with pytest.raises(ValueError, match="opset 13 or later, not 11"):
        export(Tagger(ChainCRF(LABELS), ChainCRF.decode), tmp_path / "model.onnx", opset_version=11)
