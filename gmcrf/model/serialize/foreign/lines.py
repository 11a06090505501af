"""A text model as lines, which are read many at a time."""

import codecs

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.model.serialize.foreign.assembly import require

MOST_DIGITS = 15


class Lines:
    """Line i is text[begins[i]:ends[i]]. `take` hands them out in order."""

    def __init__(self, data: bytes) -> None:
        self.text = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
        require(self.text.endswith(b"\n"), "it does not end in a line feed, so its last weight may be cut short")
        self.codes = np.frombuffer(self.text, np.uint8)
        self.ends = np.flatnonzero(self.codes == ord("\n"))
        self.begins = np.append(0, self.ends[:-1] + 1)
        self.taken = 0

    def take(self, count: int) -> slice:
        require(self.taken + count <= len(self.ends), f"it ends at line {len(self.ends):,}")
        self.taken += count
        return slice(self.taken - count, self.taken)

    def take_block(self) -> slice:
        """The lines before the next empty one, which is passed over."""
        empty = np.flatnonzero(self.begins[self.taken :] == self.ends[self.taken :])
        rows = self.take(int(empty[0]) if len(empty) else len(self.ends))
        self.take(1)
        return rows

    def texts(self, rows: slice) -> list[bytes]:
        if rows.start == rows.stop:
            return []
        return self.text[self.begins[rows.start] : self.ends[rows.stop - 1]].split(b"\n")

    def check(self, rows: slice, holds: Array, wanted: str) -> None:
        if not holds.all():
            require(False, f"line {rows.start + holds.argmin() + 1} should be {wanted}")

    def leading_numbers(self, rows: slice, mark: str, wanted: str) -> tuple[Array, Array]:
        """The number that each line starts with, and the place after the mark that must follow it."""
        numbers, places = np.zeros(rows.stop - rows.start, np.int64), self.begins[rows].copy()
        for _ in range(MOST_DIGITS):
            digits = self.codes[places] - np.uint8(ord("0"))
            if not (going := digits < 10).any():
                break
            numbers = np.where(going, 10 * numbers + digits, numbers)
            places += going
        self.check(rows, (self.codes[places] == ord(mark)) & (places > self.begins[rows]), wanted)
        return numbers, places + 1

    def weights(self, rows: slice, texts: list[bytes]) -> Array:
        """A number from each line, in decimal or in C's hexadecimal."""
        numbers: list[float] = []
        try:
            numbers.extend(float.fromhex(text.decode()) if b"x" in text else float(text) for text in texts)
        except (ValueError, OverflowError):
            require(False, f"line {rows.start + len(numbers) + 1} should hold a weight")
        return np.array(numbers, np.float64)

    def finish(self) -> None:
        more = self.taken < len(self.ends) and self.text[self.begins[self.taken] :].strip()
        require(not more, f"it should end at line {self.taken:,}")
