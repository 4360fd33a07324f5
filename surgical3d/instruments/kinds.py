"""The dimensions of each kind of instrument, in millimetres. They are drawn by eye, not taken from a maker's models."""

from dataclasses import dataclass

from surgical3d.surfaces import Colour

JAW_LENGTH = 0.010  # The needle driver's, in metres.
SHAFT_RADIUS = 0.0042
JAW_SIDES = (1, -1)  # Along the tool's y.


@dataclass(frozen=True)
class Kind:
    # From the hinge outwards: distance, sideways bend, gap to the closed jaws' middle, half-width, half-thickness.
    jaw: tuple[tuple[float, float, float, float, float], ...]
    window: tuple[int, int] | None = None  # The sections between which a jaw is fenestrated.
    insulators: tuple[Colour, ...] = ()  # The colours in which its plastic comes.
    wristed: bool = True
    blade: bool = False  # The second jaw is a fixed rod, on which the first closes with a pad.
    grip: bool = False  # Has a keypoint between the jaws.
    shaft_radius: float = 1000 * SHAFT_RADIUS
    size_spread: float = 0.08  # The share by which one instrument's jaws differ from these; half of it for girth.

    @property
    def keypoint_names(self) -> tuple[str, ...]:
        return ("shaft", "collar", *["wrist"] * self.wristed, "hinge", "tip_1", "tip_2", *["grip"] * self.grip)


KINDS = {
    "cadiere_forceps": Kind(
        (
            (1.5, 0, 0, 1.5, 1.15),
            (6, 0, 0, 2.0, 0.9),
            (11, 0, 0.2, 2.5, 0.65),
            (17.8, 0, 0, 2.6, 0.6),
            (19.2, 0, 0, 2.1, 0.6),
            (20, 0, 0, 1.1, 0.5),
        ),
        window=(1, 3),
        grip=True,
    ),
    "maryland_bipolar_forceps": Kind(
        (
            (1.5, 0, 0, 1.5, 1.15),
            (7, 0, 0, 1.9, 0.9),
            (10, 0.25, 0, 1.7, 0.8),
            (13, 0.9, 0, 1.25, 0.7),
            (16.5, 2.2, 0, 0.85, 0.55),
            (20, 4.4, 0, 0.45, 0.35),
        ),
        window=(1, 3),
        insulators=((0.55, 0.42, 0.2), (0.6, 0.55, 0.42), (0.4, 0.2, 0.05), (0.05, 0.15, 0.4)),
    ),
    "medium_large_clip_applier": Kind(
        (
            (1.5, 0, 0, 1.5, 1.2),
            (7, 0, 0.4, 1.4, 1.1),
            (13, 0.3, 1.2, 1.2, 0.8),
            (19, 1.3, 0.9, 1.2, 0.65),
            (20.5, 1.7, 0, 1.6, 1.0),
            (23, 2.4, 0, 1.4, 0.8),
        ),
    ),
    "small_clip_applier": Kind(
        (
            (0, 0, 0, 1.4, 1.1),
            (4, 0, 0.6, 1.1, 0.9),
            (7.5, 0.4, 0.4, 0.8, 0.7),
            (9, 0.9, 0, 0.7, 0.65),
            (12, 2.2, 0, 0.6, 0.45),
        ),
        wristed=False,
    ),
    "curved_grasper": Kind(
        (
            (1.5, 0, 0, 1.5, 1.15),
            (8, 0, 0, 1.9, 0.9),
            (14, 0.4, 0.2, 2.1, 0.7),
            (20, 1.7, 0.2, 2.1, 0.6),
            (25.5, 4.0, 0, 2.1, 0.55),
            (28, 5.6, 0, 1.1, 0.45),
        ),
        window=(1, 4),
    ),
    "harmonic_ace": Kind(
        (
            (0, 0, 0, 1.8, 1.0),
            (4, 0, 0, 1.5, 0.95),
            (8, 0.3, 0, 1.3, 0.85),
            (12, 1.1, 0, 1.1, 0.7),
            (15, 2.2, 0, 0.75, 0.5),
        ),
        insulators=((0.7, 0.7, 0.66),),
        wristed=False,
        blade=True,
        shaft_radius=2.8,
    ),
    "needle_driver": Kind(
        (
            (1.5, 0, 0, 1.6, 1.15),
            (4, 0, 0, 1.5, 0.95),
            (9.4, 0, 0, 0.9, 0.55),
            (1000 * JAW_LENGTH, 0, 0, 0.55, 0.35),
        ),
        size_spread=0.0,  # The simulator's contact model has one size.
    ),
}
