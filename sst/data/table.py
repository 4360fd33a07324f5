"""A CSV file's columns by name, as a recorder writes it or a spreadsheet saves it again."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from robot.errors import InputError

MAX_BYTES = 1 << 30


class Table:
    """The header is the first line that names the column `key`. Only it and the columns matching `wanted` are kept."""

    def __init__(self, path: Path, key: str, wanted: str) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES >> 30} GiB. Split the recording into episodes.")
        self.path = path
        self.lines: list[int] = []
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            try:
                header_line, names, delimiter = self._find_header(file, key)
                kept = {i: name for i, name in enumerate(names) if name == key or re.match(wanted, name)}
                self._cells: dict[str, list[str]] = {name: [] for name in kept.values()}
                if len(self._cells) < len(kept):
                    raise InputError(f"{path}, line {header_line}: a column name appears twice. Remove one.")
                reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
                for row in filter(lambda row: "".join(row).strip(), reader):
                    self.lines.append(header_line + reader.line_num)
                    if len(row) < len(names) or "".join(row[len(names) :]).strip():
                        raise self.error(
                            -1, f"{len(row)} values under {len(names)} columns. The row is cut short or damaged."
                        )
                    for i, name in kept.items():
                        self._cells[name].append(row[i].strip())
            except csv.Error as error:
                raise InputError(f"{path} cannot be read as CSV: {error}.") from None

    def _find_header(self, file: Iterator[str], key: str) -> tuple[int, list[str], str]:
        for number, line in enumerate(file, 1):
            for delimiter in ",;\t":
                cells = next(csv.reader([line.rstrip().rstrip(delimiter)], delimiter=delimiter, skipinitialspace=True))
                names = [cell.strip().lower() for cell in cells]
                if key in names and len(names) > 1:
                    return number, names, delimiter
        raise InputError(f"{self.path} has no header row with a '{key}' column. It must be CSV text in UTF-8.")

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self._cells

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {message}")

    def require(self, holds: np.ndarray, message: str) -> None:
        """Raise at the first row where `holds` is false."""
        if not holds.all():
            raise self.error(int(np.argmin(holds)), message)

    def filled(self, names: Sequence[str]) -> bool:
        """Whether these columns hold anything but blanks and zeros."""
        return any(cell.strip("-0.,") for name in names for cell in self._cells.get(name, ()))

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """(rows, len(names)) finite numbers."""
        for name in names:
            if name not in self:
                raise InputError(f"{self.path} has no column '{name}'.")
        return np.array([[self._number(name, row) for name in names] for row in range(len(self))])

    def integers(self, name: str) -> np.ndarray:
        """Exact, even where float64 would round them."""
        values = self.numbers([name])[:, 0]
        self.require((values >= 0) & (values < 2**63), f"{name} is negative or too large.")
        return np.array([int(Decimal(cell.replace(",", "."))) for cell in self._cells[name]], np.int64)

    def _number(self, name: str, row: int) -> float:
        cell = self._cells[name][row]
        try:
            value = float(cell.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(
                row, f"{name} is {cell[:40]!r}, not a finite number. Correct it, or move this episode elsewhere."
            )
        return value
