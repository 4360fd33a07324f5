import numpy as np
import pytest

from robot.frames import invert, transform_points
from robot.kinematics import forward_kinematics
from surgical3d import props
from surgical3d.instruments import JAW_LENGTH, KINDS, SHAFT_RADIUS, Instrument, base_at_port
from surgical3d.solids import joined
from surgical3d.surfaces import Part

BASE = base_at_port((0.08, -0.03, 0.07), (0, 0, 0))
PARTS = {"shaft": Part.SHAFT, "collar": Part.SHAFT, "wrist": Part.WRIST}


def random_joints(rng):
    return rng.uniform((-0.5, -0.5, 0.08, -3, -1.2, -1.2), (0.5, 0.5, 0.15, 3, 1.2, 1.2))


def share_of_rays_stopped(surface, point, rng):
    """Of rays from the point, within 10 mm: all from inside a solid, and about half from its surface."""
    a, b, c = (surface.vertices[surface.faces] - point).transpose(1, 0, 2)
    rays = rng.normal(size=(3, 200))
    rays /= np.linalg.norm(rays, axis=0)
    # A ray meets a triangle if it is a positive mix of the three corners.
    weights = np.stack([np.cross(b, c), np.cross(c, a), np.cross(a, b)]) @ rays
    volume = (a * np.cross(b, c)).sum(1)[:, None]
    hits = (weights * volume >= 0).all(0) & (np.abs(volume) < 0.01 * np.abs(weights.sum(0)))
    return hits.any(0).mean()


def assert_well_formed(surface):
    assert np.isfinite(surface.vertices).all() and np.isfinite(surface.uv).all()
    np.testing.assert_allclose(np.linalg.norm(surface.normals, axis=1), 1, atol=1e-6)
    assert set(surface.faces.ravel()) == set(range(len(surface.vertices)))


def test_keypoint_counts():
    assert [len(kind.keypoint_names) for kind in KINDS.values()] == [7, 6, 6, 5, 6, 5, 6]


@pytest.mark.parametrize("kind", KINDS)
def test_keypoints_lie_in_their_parts(kind):
    rng = np.random.default_rng(0)
    for _ in range(3):
        instrument, pose = Instrument(kind, rng), (BASE, random_joints(rng), rng.uniform(0, 1.2))
        points = dict(zip(instrument.keypoint_names, instrument.keypoints(*pose), strict=True))
        for name in sorted(points.keys() - {"grip"}):
            part = joined([s for s in instrument.surfaces(*pose) if s.part == PARTS.get(name, Part.JAWS)])
            inwards = points["shaft" if name == "collar" else "hinge"] - points[name]
            assert share_of_rays_stopped(part, points[name] + 0.005 * inwards, rng) > 0.85, name
        assert np.linalg.norm(points["shaft"] - points["collar"]) == pytest.approx(0.010)


def test_the_grip_is_between_the_jaws_middles():
    instrument = Instrument("cadiere_forceps", np.random.default_rng(0))
    *_, hinge, tip_1, tip_2, grip = instrument.keypoints(BASE, (0, 0, 0.1, 1, 0.5, -0.5), 0.8)
    np.testing.assert_allclose(grip, (2 * hinge + tip_1 + tip_2) / 4, atol=0.0003)


@pytest.mark.parametrize("kind", KINDS)
def test_instruments_are_light_and_repeatable(kind):
    for seed in range(8):
        pose = BASE, random_joints(np.random.default_rng(seed)), 0.5
        surfaces, again = (Instrument(kind, np.random.default_rng(seed)).surfaces(*pose) for _ in range(2))
        assert len(surfaces) <= 12 and sum(len(s.faces) for s in surfaces) <= 1500
        assert [s.material for s in surfaces] == [s.material for s in again]
        np.testing.assert_array_equal(joined(surfaces).vertices, joined(again).vertices)
        assert_well_formed(joined(surfaces))


@pytest.mark.parametrize("kind", KINDS)
def test_only_wristed_kinds_have_a_wrist_that_bends(kind):
    instrument = Instrument(kind, np.random.default_rng(0))
    straight, bent = (instrument.keypoints(BASE, (0, 0, 0.1, 1, bend, bend), 0.5) for bend in (0, 0.7))
    parts = {surface.part for surface in instrument.surfaces(BASE, np.zeros(6), 0)}
    assert (Part.WRIST in parts) == (not np.allclose(straight, bent)) == ("wrist" in instrument.keypoint_names)


@pytest.mark.parametrize("seed", range(3))
def test_the_needle_driver_has_the_size_of_its_contact_model(seed):
    rng = np.random.default_rng(seed)
    instrument, joints = Instrument("needle_driver", rng), random_joints(rng)
    world_from_tool = BASE @ forward_kinematics(joints)
    shaft, collar, _, hinge, *tips = instrument.keypoints(BASE, joints, 0)
    np.testing.assert_allclose(hinge, world_from_tool[:3, 3], atol=1e-9)
    np.testing.assert_allclose(transform_points(invert(world_from_tool), tips).mean(0), (0, 0, JAW_LENGTH), atol=1e-9)
    off_axis = np.cross(instrument.surfaces(BASE, joints, 0)[0].vertices - collar, (collar - shaft) / 0.010)
    np.testing.assert_allclose(np.linalg.norm(off_axis, axis=1), SHAFT_RADIUS)


@pytest.mark.parametrize("seed", range(5))
def test_a_thread_leaves_the_needles_tail(seed):
    rng = np.random.default_rng(seed)
    needle, path = props.needle(rng), props.random_thread_path(rng, (0, 0, 0))
    thread = props.thread(rng, path)
    assert (needle.part, thread.part) == (Part.NEEDLE, Part.THREAD)
    assert share_of_rays_stopped(needle, (-0.0001, 0, 0), rng) == 1
    assert share_of_rays_stopped(thread, (0.0001, 0, 0), rng) == 1
    from_path = np.linalg.norm(thread.vertices[:, None] - path, axis=2).min(1)
    assert from_path.min() >= 0.000125 and from_path.max() <= 0.0003
    assert_well_formed(joined([needle, thread]))


def test_clutter_is_small_and_about_the_origin():
    rng = np.random.default_rng(0)
    for _ in range(40):
        thing = props.clutter(rng)
        assert thing.part == Part.BENCH
        assert np.abs(thing.vertices).max() < 0.022 and np.abs(thing.vertices.mean(0)).max() < 0.004
        assert_well_formed(thing)
