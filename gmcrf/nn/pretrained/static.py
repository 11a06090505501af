"""Static vectors from an encoder's table of embeddings."""

import os
from typing import Any

import numpy as np

from gmcrf.features.piece_vectors import PieceVectors
from gmcrf.nn.pretrained import checkpoint

DIMENSIONS = 256


def piece_vectors(name: str | os.PathLike[str]) -> PieceVectors:
    """The principal components of an encoder's embeddings, with its tokeniser."""
    network: Any
    architecture, network = checkpoint.load(name)
    table = network.get_input_embeddings().weight.detach().numpy()
    table = table - table.mean(axis=0)
    axes = np.linalg.eigh(table.T @ table)[1][:, ::-1][:, :DIMENSIONS]
    pieces = architecture.pieces
    return PieceVectors(pieces.spell(range(len(table))), (table @ axes).astype(np.float16), pieces=pieces)
