"""Stereo pictures, exact depth and masks of a scene with still surfaces and moving ones."""

import os
from collections.abc import Sequence
from functools import cache

import numpy as np
import warp as wp

from surgical3d import kernels
from surgical3d.endoscope import Endoscope
from surgical3d.surfaces import Surface
from surgical3d.textures import TEXTURE_SIZE, texture_bank

wp.config.log_level = wp.LOG_ERROR  # Warp greets on stdout, which belongs to the results, and warns of having no GPU.
_DEVICE = os.environ.get("SST_RENDER_DEVICE", "cpu")  # Or cuda, whose pictures may differ by rounding.
_LIGHT_ZOOM = 0.8  # The light's view is wider than the eyes', so that it holds both.


def _array(values: Sequence[np.ndarray], dtype: type) -> wp.array:
    return wp.array(np.concatenate(values), dtype=dtype, device=_DEVICE)


@cache
def _textures() -> wp.array:
    return _array([texture_bank()], wp.vec4)


def _looks(surfaces: Sequence[Surface]) -> tuple[wp.array, wp.array]:
    """Each surface's look, and the images that those name."""
    looks: np.ndarray = np.zeros(len(surfaces), kernels.Look.numpy_dtype())  # type: ignore[attr-defined]
    for name in set(looks.dtype.names or ()) - {"image", "label"}:
        looks[name] = [getattr(surface.material, name) for surface in surfaces]
    images = {id(image): image for surface in surfaces if (image := surface.material.image) is not None}
    numbers = {key: number for number, key in enumerate(images)}
    looks["image"] = [numbers.get(id(surface.material.image), -1) for surface in surfaces]
    looks["label"] = [surface.label for surface in surfaces]
    padded = np.zeros((len(images), TEXTURE_SIZE, TEXTURE_SIZE, 4), np.float32)
    for target, image in zip(padded, images.values(), strict=True):
        target[..., :3] = image
    return _array([looks], kernels.Look), _array([padded], wp.vec4)


class _Layer:
    """Surfaces joined into one mesh, and the picture that they were last drawn into."""

    def __init__(self, surfaces: Sequence[Surface], shape: tuple[int, int, int]) -> None:
        starts = np.cumsum([0, *(len(s.vertices) for s in surfaces)])
        faces = [np.insert(s.faces + starts[i], 3, i, axis=1) for i, s in enumerate(surfaces)]
        texels = [TEXTURE_SIZE * (s.uv / s.material.tile_m + s.material.tile_offset) for s in surfaces]
        self.data = kernels.Layer()
        self.data.vertices, self.data.normals = (wp.empty(int(starts[-1]), wp.vec3, _DEVICE) for _ in range(2))
        self.data.faces, self.data.texels = _array(faces, wp.vec4i), _array(texels, wp.vec2)
        self.data.looks, self.data.images = _looks(surfaces)
        self.data.textures = _textures()
        self.picture = _blank(shape)
        self._corners = wp.empty((kernels.LIGHT_VIEW + 1, int(starts[-1])), wp.vec3, _DEVICE)

    def draw(self, surfaces: Sequence[Surface], scope: kernels.Scope, hits: wp.array, behind: kernels.Picture) -> None:
        data, corners = self.data, self._corners
        data.vertices.assign(np.concatenate([s.vertices for s in surfaces], dtype=np.float32))
        data.normals.assign(np.concatenate([s.normals for s in surfaces], dtype=np.float32))
        hits.fill_(kernels.NO_HIT)
        wp.launch(kernels.project, corners.shape, [data.vertices, scope, corners], device=_DEVICE)
        wp.launch(kernels.rasterise, (len(corners), len(data.faces)), [data.faces, corners, hits], device=_DEVICE)
        wp.launch(kernels.shade, (2, hits.shape[1]), [data, scope, hits, behind, self.picture], device=_DEVICE)


def _blank(shape: tuple[int, int, int]) -> kernels.Picture:
    picture = kernels.Picture()
    picture.colour = wp.zeros(shape, wp.vec3, _DEVICE)
    picture.depth = wp.array(np.full(shape, kernels.FAR, np.float32), device=_DEVICE)
    picture.label = wp.zeros(shape, wp.uint8, _DEVICE)
    return picture


def _scope(endoscope: Endoscope, eyes: np.ndarray, matrices: np.ndarray) -> kernels.Scope:
    """Two cameras, by their poses and matrices, in the endoscope's light."""
    aim = endoscope.world_from_left[:3, :3]
    shifted = [np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]]) @ matrices for x, y in kernels.SAMPLE_OFFSETS]
    light = endoscope.calibration.left.matrix * (_LIGHT_ZOOM, _LIGHT_ZOOM, 1)
    rotations = np.concatenate([*[eyes[:, :3, :3]] * kernels.SAMPLES, aim[None]])
    pixel_from_ray = np.concatenate([*shifted, light[None]]) @ rotations.swapaxes(1, 2)
    scope = kernels.Scope()
    scope.origins = _array([*[eyes[:, :3, 3]] * kernels.SAMPLES, endoscope.light_position[None]], wp.vec3)
    scope.pixel_from_ray = _array([pixel_from_ray], wp.mat33)
    scope.ray_from_pixel = _array([np.linalg.inv(pixel_from_ray)], wp.mat33)
    scope.axis, scope.focus = wp.vec3(*aim[:, 2]), endoscope.light_focus
    return scope


class Renderer:
    """Draws `still` once. Each `render` then draws the moving surfaces, and their shadows, over that picture."""

    def __init__(self, endoscope: Endoscope, still: Sequence[Surface]) -> None:
        self._shape = (2, *endoscope.calibration.size)
        matrices = np.stack([endoscope.calibration.left.matrix, endoscope.calibration.right.matrix])
        self._scope = _scope(endoscope, endoscope.world_from_eyes, matrices)
        self._hits = wp.empty((kernels.LIGHT_VIEW + 1, *self._shape[1:]), wp.int64, _DEVICE)
        background = _Layer(still, self._shape)
        background.draw(still, self._scope, self._hits, background.picture)
        self._background = self._picture = background.picture
        self._foreground: _Layer | None = None

    def render(self, moving: Sequence[Surface]) -> np.ndarray:
        """Both eyes' linear light, (2, H, W, 3), valid until the next call.

        `moving` holds the same surfaces on every call, wherever their vertices now are.
        """
        if moving:
            self._foreground = self._foreground or _Layer(moving, self._shape)
            self._foreground.draw(moving, self._scope, self._hits, self._background)
            self._picture = self._foreground.picture
        return self._picture.colour.numpy()

    def depth(self) -> np.ndarray:
        """Of the last picture, (2, H, W) metres through each pixel's centre; NaN where there is nothing."""
        depth = self._picture.depth.numpy()
        return np.where(depth < kernels.FAR, depth, np.nan)

    def masks(self) -> np.ndarray:
        """Of the last picture, (2, H, W): the `label` of the surface through each pixel's centre."""
        return self._picture.label.numpy().copy()


class MovingCameras:
    """Two like cameras in the endoscope's light, with frames of its size. They move, so each `render` draws it all."""

    def __init__(self, endoscope: Endoscope, matrix: np.ndarray, still: Sequence[Surface]) -> None:
        self._endoscope, self._matrices, self._still = endoscope, np.stack([matrix] * 2), still
        self._shape = (2, *endoscope.calibration.size)
        self._hits = wp.empty((kernels.LIGHT_VIEW + 1, *self._shape[1:]), wp.int64, _DEVICE)
        self._nothing, self._background = _blank(self._shape), _Layer(still, self._shape)
        self._foreground: _Layer | None = None

    def render(self, world_from_cameras: np.ndarray, moving: Sequence[Surface]) -> np.ndarray:
        """As `Renderer.render`, from two poses."""
        scope = _scope(self._endoscope, world_from_cameras, self._matrices)
        self._background.draw(self._still, scope, self._hits, self._nothing)
        self._foreground = self._foreground or _Layer(moving, self._shape)
        self._foreground.draw(moving, scope, self._hits, self._background.picture)
        return self._foreground.picture.colour.numpy()
