import cv2
import numpy as np
import pytest
import trimesh

from robot.camera import StereoCalibration
from robot.frames import make_pose, rotation_from_vector

pytest.importorskip("warp", reason="the simulator needs Python 3.11")

from trimesh.ray.ray_pyembree import RayMeshIntersector

from surgical3d import props
from surgical3d.endoscope import Endoscope
from surgical3d.renderer import Renderer
from surgical3d.scenes import random_scene
from surgical3d.surfaces import Material, grid_surface

CALIBRATION = StereoCalibration.rectified((48, 80), 70.0, 0.005, (42.0, 22.5))
ENDOSCOPE = Endoscope(CALIBRATION, np.eye(4))


def slanted_wall():
    x, y = np.meshgrid(np.linspace(-0.1, 0.1, 5), np.linspace(-0.1, 0.1, 5))
    return grid_surface(np.dstack([x, y, 0.08 + 0.3 * x]), Material((0.5, 0.2, 0.2), (0.7, 0.4, 0.4)))


def test_depth_is_that_of_the_ray_through_each_pixels_centre():
    depth = Renderer(ENDOSCOPE, [slanted_wall()]).depth()
    slope = (np.arange(80) - 42.0) / 70
    for eye, x in enumerate((0, 0.005)):
        np.testing.assert_allclose(depth[eye], np.tile((0.08 + 0.3 * x) / (1 - 0.3 * slope), (48, 1)), atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_tracing_only_what_moved_gives_the_picture_of_tracing_everything(seed):
    rng = np.random.default_rng(seed)
    rod = props.peg(0.002, 0.1, (0.1, 0.2, 0.8))  # Long enough to reach behind the camera.
    elsewhere, here = (
        rod.moved(make_pose(rng.normal((0, 0, 0.04), 0.006), rotation_from_vector(rng.normal(0, 0.6, 3))))
        for _ in range(2)
    )
    layered, whole = Renderer(ENDOSCOPE, [slanted_wall()]), Renderer(ENDOSCOPE, [slanted_wall(), here])
    layered.render([elsewhere])
    different = ~np.isclose(layered.render([here]), whole.render([]), rtol=0.02).all(-1)
    np.testing.assert_allclose(layered.depth(), whole.depth(), atol=1e-6)

    rod_pixels = (whole.depth() < Renderer(ENDOSCOPE, [slanted_wall()]).depth() - 1e-4).astype(np.uint8)
    assert rod_pixels.any()
    # The two differ only in what the outline's extra rays find behind the rod.
    outline = np.stack([cv2.morphologyEx(eye, cv2.MORPH_GRADIENT, np.ones((3, 3))) for eye in rod_pixels])
    assert not (different & (outline == 0)).any()


@pytest.mark.parametrize("seed", range(3))
def test_depth_and_masks_agree_with_embrees_ray_cast(seed):
    size = (72, 128)
    scene = random_scene(np.random.default_rng(seed), size)
    mesh = trimesh.util.concatenate([trimesh.Trimesh(s.vertices, s.faces, process=False) for s in scene.surfaces])
    labels = np.concatenate([np.full(len(s.faces), s.label) for s in scene.surfaces])
    caster, cameras = RayMeshIntersector(mesh), scene.endoscope.calibration
    pixels = np.indices(size)[::-1].reshape(2, -1).T
    for eye, (camera, pose) in enumerate(
        zip((cameras.left, cameras.right), scene.endoscope.world_from_eyes, strict=True)
    ):
        rays = camera.rays(pixels) @ pose[:3, :3].T
        points, hit, faces = caster.intersects_location(np.broadcast_to(pose[:3, 3], rays.shape), rays, False)
        error = abs(scene.renderer.depth()[eye].ravel()[hit] - (points - pose[:3, 3]) @ pose[:3, 2])
        # A ray that grazes an outline may pass on either side of it.
        assert len(hit) > 0.99 * len(rays) and (error < 1e-5).mean() > 0.9995
        assert (scene.renderer.masks()[eye].ravel()[hit] == labels[faces]).mean() > 0.999
