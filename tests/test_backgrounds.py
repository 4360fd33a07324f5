import numpy as np
import pytest

from robot.camera import StereoCalibration
from robot.frames import look_at, make_pose, rotation_from_vector
from surgical3d import anatomy
from surgical3d.backgrounds import random_background
from surgical3d.endoscope import Endoscope
from surgical3d.piles import Pile, basin
from surgical3d.renderer import Renderer
from surgical3d.surfaces import Part
from surgical3d.textures import texture_bank


@pytest.fixture(scope="module")
def backgrounds():
    return [random_background(np.random.default_rng(seed)) for seed in range(60)]


def low_view(rng, distance):
    """The lowest that an endoscope comes, and what it looks at."""
    azimuth, elevation, target = rng.uniform(0, 2 * np.pi), np.radians(40), np.append(rng.normal(0, 0.012, 2), 0)
    direction = np.append(np.cos(elevation) * np.array([np.cos(azimuth), np.sin(azimuth)]), np.sin(elevation))
    return target + distance * direction, target


def test_backgrounds_stay_clear_of_the_endoscope(backgrounds):
    rng = np.random.default_rng(0)
    for surfaces in backgrounds:
        vertices = np.concatenate([surface.vertices for surface in surfaces])
        for distance in (0.042, 0.06, 0.09, 0.12):
            assert np.linalg.norm(vertices - low_view(rng, distance)[0], axis=1).min() > 0.025


def test_backgrounds_fill_the_widest_view(backgrounds):
    rng, calibration = np.random.default_rng(1), StereoCalibration.rectified((24, 32), 17.5, 0.005)
    for surfaces in backgrounds[:20]:
        pose = look_at(*low_view(rng, 0.12)) @ make_pose(rotation=rotation_from_vector((0, 0, rng.uniform(-1, 1))))
        renderer = Renderer(Endoscope(calibration, pose), surfaces)
        assert np.isfinite(renderer.render([])).all()
        assert np.isfinite(renderer.depth()).all()


def test_backgrounds_are_small_varied_and_repeatable(backgrounds):
    assert max(sum(len(surface.faces) for surface in surfaces) for surfaces in backgrounds) < 40_000
    assert 8 <= sum(surfaces[0].part == Part.BENCH for surfaces in backgrounds) <= 24
    for first, again in zip(backgrounds[3], random_background(np.random.default_rng(3)), strict=True):
        assert first.material == again.material
        np.testing.assert_array_equal(first.vertices, again.vertices)


def test_dropped_things_rest_on_the_ground_and_on_each_other():
    rng = np.random.default_rng(0)
    material = anatomy.tissue(rng, "liver")
    pile, organ = Pile(rng, basin(rng, material, Part.BENCH, 0.2, 0.04, 0, 0)), anatomy.liver_lobe(rng, 0.03, material)
    for _ in range(2):
        pile.drop(organ, np.zeros(2), np.eye(3), softness=0)
    lower, upper = (surface.vertices[:, 2] for surface in pile.surfaces[1:])
    assert lower.min() == pytest.approx(0, abs=1e-6)
    assert 0.5 * lower.max() < upper.min() < 1.3 * lower.max()


def test_every_texture_has_fine_detail():
    assert np.abs(np.diff(texture_bank()[..., 0], axis=1)).mean((1, 2)).min() > 0.01
