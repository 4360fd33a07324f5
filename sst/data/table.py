"""A CSV file's columns by name, as a recorder writes it or a spreadsheet saves it again."""

import csv
import math
import re
from array import array
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from robot.episode_notices import UNREADABLE, RecordingError

MAX_BYTES = 1 << 30


class Table:
    """The header is the first line that names the column `key`.

    Columns that match `numeric` are kept as numbers, `key` and those in `textual` as text, and no others.
    """

    def __init__(self, path: Path, key: str, numeric: str, textual: Sequence[str] = ()) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise RecordingError(f"{path} is over {MAX_BYTES >> 30} GiB. Split the recording into episodes.")
        self.path = path
        self.lines: list[int] = []
        self._first_bad: dict[str, str] = {}  # By column, its first cell that is no finite number.
        self._worded: set[str] = set()  # Columns with such a cell that is not blank.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            try:
                header_line, names, delimiter = self._find_header(file, key)
                numbers = {name: i for i, name in enumerate(names) if re.match(numeric, name)}
                texts = {name: i for i, name in enumerate(names) if name in (key, *textual)}
                if twice := [name for name in numbers | texts if names.count(name) > 1]:
                    raise RecordingError(f"{path}, line {header_line}: '{twice[0]}' appears twice. Remove one.")
                self._columns = {name: i for i, name in enumerate(numbers)}
                self.texts: dict[str, list[str]] = {name: [] for name in texts}
                values = array("d")
                reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
                for row in filter(lambda row: "".join(row).strip(), reader):
                    self.lines.append(header_line + reader.line_num)
                    if len(row) < len(names) or "".join(row[len(names) :]).strip():
                        raise self.error(
                            -1, f"{len(row)} values under {len(names)} columns. The row is cut short or damaged."
                        )
                    values.extend([self._number(name, row[i]) for name, i in numbers.items()])
                    for name, i in texts.items():
                        self.texts[name].append(row[i].strip())
            except csv.Error as error:
                raise RecordingError(f"{path} cannot be read as CSV: {error}.") from None
        self._values = np.asarray(values).reshape(len(self), len(numbers))

    def _find_header(self, file: Iterator[str], key: str) -> tuple[int, list[str], str]:
        for number, line in enumerate(file, 1):
            for delimiter in ",;\t":
                cells = next(csv.reader([line.rstrip().rstrip(delimiter)], delimiter=delimiter, skipinitialspace=True))
                names = [cell.strip().lower() for cell in cells]
                if key in names and len(names) > 1:
                    return number, names, delimiter
        raise RecordingError(f"{self.path} has no header row with a '{key}' column. It must be CSV text in UTF-8.")

    def _number(self, name: str, cell: str) -> float:
        if math.isnan(value := finite_or_nan(cell)):
            self._first_bad.setdefault(name, cell.strip()[:40])
            if cell.strip():
                self._worded.add(name)
        return value

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name in self._columns or name in self.texts

    def error(self, row: int, message: str, kind: str = UNREADABLE) -> RecordingError:
        return RecordingError(f"{self.path}, line {self.lines[row]}: {message}", kind)

    def require(self, holds: np.ndarray, message: str, kind: str = UNREADABLE) -> None:
        """Raise at the first row where `holds` is false."""
        if not holds.all():
            raise self.error(int(np.argmin(holds)), message, kind)

    def filled(self, names: Sequence[str]) -> bool:
        """Whether these columns hold anything but blanks and zeros."""
        values = self._values[:, [self._columns[name] for name in names if name in self]]
        return bool(self._worded.intersection(names) or (np.abs(values) > 0).any())

    def blank(self, name: str) -> bool:
        """Whether this column is absent, or every cell of it is empty."""
        return name not in self._worded and (
            name not in self or bool(np.isnan(self._values[:, self._columns[name]]).all())
        )

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """(rows, len(names)) finite numbers."""
        for name in names:
            if name not in self:
                raise RecordingError(f"{self.path} has no column '{name}'.")
            if name in self._first_bad:
                row = int(np.isnan(self._values[:, self._columns[name]]).argmax())
                raise self._not_a_number(row, name, self._first_bad[name])
        return self._values[:, [self._columns[name] for name in names]]

    def integers(self, name: str) -> np.ndarray:
        """Of a textual column. Exact, even where float64 would round them."""
        cells = self.texts[name]
        values = np.array([finite_or_nan(cell) for cell in cells])
        if len(bad := np.flatnonzero(np.isnan(values))):
            raise self._not_a_number(bad[0], name, cells[bad[0]][:40])
        self.require((values >= 0) & (values < 2**63), f"{name} is negative or too large.")
        return np.array([int(Decimal(cell.replace(",", "."))) for cell in cells], np.int64)

    def _not_a_number(self, row: int, name: str, cell: str) -> RecordingError:
        return self.error(row, f"{name} is {cell!r}, not a finite number. Correct it, or move this episode elsewhere.")


def finite_or_nan(cell: str) -> float:
    """With a decimal point or a decimal comma."""
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan
