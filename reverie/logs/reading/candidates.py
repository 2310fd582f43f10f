"""Parametric actions: each row's own list of action feature vectors."""

import numpy as np

from reverie.dataset.columns import Column, Matrix, in_chunks
from reverie.logs import limits
from reverie.logs.formats.folders import natural
from reverie.logs.reading.cells import Cells


class CandidateLog:
    def __init__(self) -> None:
        self.features: list[str] = []
        self._vectors = Matrix()
        self._counts = Column()

    def add(self, cells: Cells) -> None:
        items, counts = cells.items()
        if counts.max() > limits.ACTIONS:
            raise cells.fault(counts.argmax(), f"is over the limit of {limits.ACTIONS:,} actions.")
        parts = sorted(items.leaves(), key=lambda part: natural(part.name)) if counts.any() else []
        names = [part.name for part in parts]
        self.features = self.features or names
        if names and names != self.features:
            raise cells.fault(counts.argmax(), "has other features than earlier candidates.")
        vectors = {index: part.numbers(np.float32) for index, part in enumerate(parts)}
        for index, values in vectors.items():
            if (missing := np.isnan(values)).any():
                raise parts[index].fault(missing.argmax(), "is missing. A candidate needs it.")
        self._vectors.add(vectors, counts.sum())
        self._counts.append(counts.astype(np.int64))

    def finish(self) -> "Candidates":
        return Candidates(tuple(self.features), self._vectors.finish(), self._counts.finish())


class Candidates:
    def __init__(self, features: tuple[str, ...], vectors: np.ndarray, counts: np.ndarray) -> None:
        self.features = features
        self.counts = counts
        self._vectors = vectors
        self._firsts = np.cumsum(counts) - counts

    def padded(self, rows: np.ndarray, legal: np.ndarray) -> np.ndarray:
        """float32 [rows, size, features], zero wherever `legal` [rows, size] is false."""

        def block(part: slice) -> np.ndarray:
            index = self._firsts[rows[part], None] + np.arange(legal.shape[1])
            return self._vectors[index * legal[part]] * legal[part, :, None]

        return in_chunks(block, len(rows), max(1, 2**22 // (legal.shape[1] * len(self.features))))
