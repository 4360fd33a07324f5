"""Smooth random fields, and the bank of textures made from them once a process."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np
from scipy import fft

TEXTURE_SIZE = 512
_SHAPE = (TEXTURE_SIZE, TEXTURE_SIZE)
_Layers = tuple[np.ndarray, np.ndarray, np.ndarray]  # Mottling, vessels and the relief's height.


@cache
def _spectrum(size: int, shortest: float, longest: float, slope: float, stretch: float) -> np.ndarray:
    frequency = np.hypot(fft.fftfreq(size)[:, None], stretch * fft.rfftfreq(size)).astype(np.float32)
    amplitude = np.maximum(frequency, 1 / longest) ** -slope * np.exp(-((frequency * shortest) ** 2))
    amplitude[0, 0] = 0
    return np.where(amplitude > 1e-9, amplitude, 0)  # Denormal numbers slow the transform.


def random_field(
    rng: np.random.Generator, size: int, shortest: float, longest: float, slope: float = 2.0, stretch: float = 1.0
) -> np.ndarray:
    """A square that tiles, with unit variance and wavelengths between the two given, in cells.

    The larger `slope` is, the more the long waves dominate. `stretch` draws the pattern out along the rows.
    """
    noise = fft.rfft2(rng.standard_normal((size, size), np.float32))
    field = fft.irfft2(noise * _spectrum(size, shortest, longest, slope, stretch), (size, size))
    return field / field.std()


class _Fields:
    """Random fields of a texture's size. Each kind is made once, and shifted to a new place on every use."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._field = cache(lambda *kind: random_field(rng, TEXTURE_SIZE, *kind))

    def __call__(self, shortest: float, longest: float, slope: float, stretch: float = 1.0) -> np.ndarray:
        return np.roll(self._field(shortest, longest, slope, stretch), self.rng.integers(TEXTURE_SIZE, size=2), (0, 1))

    def grain(self) -> np.ndarray:
        return self(2, 10, 0.7)

    def clouds(self) -> np.ndarray:
        return self(3, 150, 1.2) + self(3, 150, 1.2).T

    def patches(self) -> np.ndarray:
        return self(20, 250, 2.0)

    def ripples(self) -> np.ndarray:
        return self(5, 50, 1.8) * (1 + 0.35 * self.patches())

    def warped(self, image: np.ndarray, texels: float) -> np.ndarray:
        rows, columns = (index + texels * self.patches() for index in np.indices(_SHAPE, np.float32))
        return cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    rim = int(4 * sigma) + 1
    return cv2.GaussianBlur(np.pad(image, rim, "wrap"), (0, 0), sigma)[rim:-rim, rim:-rim]


def _vessel_trees(rng: np.random.Generator, trunks: int, width: int) -> np.ndarray:
    """Trunks `width` texels wide that wander, taper and branch three times."""
    canvas = np.zeros((2 * TEXTURE_SIZE, 2 * TEXTURE_SIZE), np.uint8)
    starts, headings = rng.uniform(0, TEXTURE_SIZE, (trunks, 2)), rng.uniform(0, 2 * np.pi, trunks)
    steps, generations = 24, []
    for length in (250, 110, 48, 22):
        turns = rng.normal(0, 0.14, (len(starts), steps)).cumsum(1) + rng.normal(0, 0.3, (len(starts), steps))
        angles = headings[:, None] + turns
        strides = np.dstack([np.cos(angles), np.sin(angles)]) * rng.uniform(0.5, 1, (len(starts), 1, 1))
        paths = (starts[:, None] + TEXTURE_SIZE / 2) % TEXTURE_SIZE + TEXTURE_SIZE / 2
        paths = paths + (strides.cumsum(1) - strides[:, :1]) * length / steps
        generations.append((16 * paths).astype(np.int32))
        parents = np.repeat(np.arange(len(starts)), 4)
        forks = rng.integers(3, steps, len(parents))
        starts = paths[parents, forks]
        headings = angles[parents, forks] + rng.choice((-1, 1), len(parents)) * rng.uniform(0.4, 1.2, len(parents))
    for order, paths in reversed(list(enumerate(generations))):
        for end, share in ((steps, 0.55), (2 * steps // 3, 0.8), (steps // 3, 1.0)):
            thickness = width * share * 0.55**order
            ink = 255 * min(1.0, 0.3 + 0.35 * thickness)
            lines = [np.ascontiguousarray(path[:end]) for path in paths]
            cv2.polylines(canvas, lines, False, (ink,), max(1, round(thickness - 0.5)), cv2.LINE_AA, 4)
    return canvas.reshape(2, TEXTURE_SIZE, 2, TEXTURE_SIZE).max((0, 2)).astype(np.float32) / 255


def _vessels(field: _Fields, trunks: int, width: int) -> np.ndarray:
    """Sharp where they run at the surface and blurred where they dive, with spots of bleeding."""
    trees = _vessel_trees(field.rng, trunks, width)
    shallow = np.clip(0.55 + 0.35 * field.patches(), 0, 1)
    bleeding = np.clip(0.5 * field.clouds() + 0.5 * field.patches() - 1.5, 0, 1)
    return shallow * _blurred(trees, 0.5) + (1.2 - shallow) * _blurred(trees, 2.0) + bleeding


def _serosa(field: _Fields) -> _Layers:
    vessels = _vessels(field, int(field.rng.integers(5, 13)), int(field.rng.integers(3, 7)))
    mottle = 0.5 + 0.08 * field.clouds() + 0.18 * field.patches() + 0.045 * field.grain()
    return mottle, vessels, field.ripples() + 0.5 * _blurred(vessels, 1.5)


def _parenchyma(field: _Fields) -> _Layers:
    """The speckle of a liver's or a kidney's lobules."""
    mottle = 0.45 + 0.09 * field.clouds() + 0.14 * field.patches() + 0.13 * field.grain()
    return mottle, _vessels(field, 3, 2), field.ripples()


def _cells(field: _Fields, across: int) -> np.ndarray:
    """Rounded cells, about `across` to a side: 0 in the creases between them and near 1 on top."""
    seeds = (np.indices((across, across)).reshape(2, -1) + field.rng.random((2, across**2))) * TEXTURE_SIZE / across
    empty = np.ones(_SHAPE, np.uint8)
    empty[tuple(seeds.astype(int))] = 0
    distance = cv2.distanceTransform(np.pad(empty, 64, "wrap"), cv2.DIST_L2, 5)[64:-64, 64:-64]
    return field.warped(_blurred(np.clip(1 - (distance * across / TEXTURE_SIZE / 0.8) ** 2, 0, 1), 1.2), 4)


def _lobules(field: _Fields) -> _Layers:
    large, small = _cells(field, 10), _cells(field, 34)
    mottle = 0.75 * large + 0.3 * small - 0.15 + 0.05 * field.clouds() + 0.03 * field.grain()
    vessels = 0.8 * _vessels(field, 4, 3) + 0.3 * (1 - large) ** 3
    return mottle, vessels, 2 * large + small + 0.2 * field.ripples()


def _fibres(field: _Fields) -> _Layers:
    """Muscle, under pale streaks of fascia."""
    fibres = field.warped(field(2, 30, 0.8, 14), 6)
    fascia = np.tanh(field.warped(field(12, 200, 1.8, 3), 12) * 1.3)
    mottle = 0.5 + 0.27 * fascia + 0.1 * fibres + 0.06 * field.clouds() + 0.04 * field.grain()
    return mottle, _vessels(field, 5, 3), 0.2 * fibres + field.ripples()


def _weave(field: _Fields) -> _Layers:
    wave = np.sin(np.arange(TEXTURE_SIZE, dtype=np.float32) * 2 * np.pi / 8)
    threads = field.warped(wave[:, None] * wave, 1.5) + 0.4 * (field(2, 30, 0.8, 14) + field(2, 30, 0.8, 14).T)
    return 0.5 + 0.2 * threads + 0.05 * field.clouds(), np.clip(field.patches() - 1.5, 0, 1), threads


def _pores(field: _Fields) -> _Layers:
    cells = _cells(field, 70)
    return 1.2 - cells + 0.1 * field.grain(), np.clip(field.grain() - 1.2, 0, 1), -cells


def _brushed(field: _Fields) -> _Layers:
    """Wood, or scratched steel."""
    streaks = field.warped(field(2, 30, 0.8, 14), 2)
    return 0.5 + 0.2 * streaks + 0.06 * field.clouds(), np.clip(field.grain() - 2, 0, 1), streaks


def _paper(field: _Fields, ink: np.ndarray) -> _Layers:
    return 0.5 + 0.15 * field.grain() + 0.1 * field.clouds(), ink.astype(np.float32), field.ripples()


def _chequer(field: _Fields) -> _Layers:
    """A board of 14 by 11 squares, with a margin."""
    rows, columns = np.indices(_SHAPE) // 24
    return _paper(field, ((rows + columns) % 2 == 0) & (rows >= 5) & (rows < 16) & (columns >= 4) & (columns < 18))


def _print(field: _Fields) -> _Layers:
    """Lines of letters, with rings and dots to aim at."""
    rng, page = field.rng, np.zeros(_SHAPE, np.uint8)
    for row in rng.choice(np.arange(20, TEXTURE_SIZE, 22), 10, replace=False):
        words = "".join(rng.choice(list("abcdeghkmnorstu0123458    "), rng.integers(6, 36)))
        cv2.putText(page, words, (int(rng.integers(200)), int(row)), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255,), 1)
    for x, y, radius in rng.integers((40, 40, 3), (470, 470, 36), (14, 3)).tolist():
        cv2.circle(page, (x, y), radius, (255,), 2 if radius > 12 else cv2.FILLED, cv2.LINE_AA)
    return _paper(field, page / 255)


# How each pattern is made, and how many of it the bank holds.
_PATTERNS: dict[str, tuple[Callable[[_Fields], _Layers], int]] = {
    "parenchyma": (_parenchyma, 2),
    "serosa": (_serosa, 4),
    "lobules": (_lobules, 2),
    "fibres": (_fibres, 2),
    "weave": (_weave, 1),
    "pores": (_pores, 1),
    "brushed": (_brushed, 1),
    "chequer": (_chequer, 1),
    "print": (_print, 1),
}
_BANK = [name for name, (_, count) in _PATTERNS.items() for _ in range(count)]
TEXTURE_COUNT = len(_BANK)


def random_texture(rng: np.random.Generator, pattern: str) -> int:
    """The place in the bank of one of a pattern's textures."""
    return _BANK.index(pattern) + int(rng.integers(_PATTERNS[pattern][1]))


@cache
def texture_bank() -> np.ndarray:
    """(count, size, size, 4): mottling, vessels, and the relief's two slopes."""
    field = _Fields(np.random.default_rng(0))
    bank = np.empty((TEXTURE_COUNT, *_SHAPE, 4), np.float32)
    for texture, name in zip(bank, _BANK, strict=True):
        mottle, vessels, relief = _PATTERNS[name][0](field)
        slopes = [np.roll(relief, 1, axis) - np.roll(relief, -1, axis) for axis in (0, 1)]
        scale = np.sqrt((slopes[0].var() + slopes[1].var()) / 2)
        texture[:] = np.dstack([np.clip(mottle, 0, 1), np.clip(vessels, 0, 1), slopes[0] / scale, slopes[1] / scale])
    return bank
