"""Static vectors for any word, from those of its pieces."""

from dataclasses import dataclass

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.features.vectors import WordVectors
from gmcrf.features.word_pieces import WordPieces


@dataclass(eq=False, repr=False, kw_only=True)
class PieceVectors(WordVectors):
    """Vectors whose `words` are a tokeniser's pieces. A word has the sum of its n pieces' vectors, over √n."""

    pieces: WordPieces

    def look_up(self, words: list[str | None]) -> tuple[Array, Array]:
        is_word = np.array([bool(word) for word in words], bool)
        ids, bounds = self.pieces.split([word for word in words if word])
        sums = np.add.reduceat(self.matrix[ids].astype(np.float32), bounds[:-1])
        matrix = sums * (self.scale / np.sqrt(np.diff(bounds))[:, None]).astype(np.float32)
        return matrix, np.where(is_word, np.cumsum(is_word) - 1, -1).astype(np.int32)

    def __repr__(self) -> str:
        return f"WordVectors({len(self.words):,} pieces, {self.matrix.shape[1]} dimensions)"
