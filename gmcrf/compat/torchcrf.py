"""A stand-in for pytorch-crf: `from gmcrf.compat.torchcrf import CRF`. State dicts load in both directions."""

from typing import TYPE_CHECKING

from gmcrf.nn import ChainCRF
from gmcrf.nn.onnx import is_exporting

if TYPE_CHECKING:
    from torch import Tensor

__all__ = ["CRF"]


class CRF(ChainCRF):
    """Emissions are (length, batch, num_tags), unless `batch_first`."""

    def __init__(self, num_tags: int, batch_first: bool = False) -> None:
        super().__init__(num_tags, batch_first=batch_first)
        self.num_tags = num_tags

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            parameter.detach().uniform_(-0.1, 0.1)

    def forward(
        self, emissions: "Tensor", tags: "Tensor", mask: "Tensor | None" = None, reduction: str = "sum"
    ) -> "Tensor":
        """The log-likelihood, which is the negative of a loss."""
        return -super().forward(emissions, tags, mask, reduction)

    def decode(self, emissions: "Tensor", mask: "Tensor | None" = None) -> list[list[int]]:
        """Each sequence's best tags, without the masked positions. An export to ONNX pads them with -100."""
        paths = super().decode(emissions, mask)
        return paths if is_exporting() else self.names(paths)

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}"
