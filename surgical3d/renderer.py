"""Stereo pictures and exact depth of a scene with still surfaces and moving ones."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import warp as wp

from surgical3d import ray_kernels as kernels
from surgical3d.endoscope import Endoscope
from surgical3d.surfaces import Material, Surface
from surgical3d.textures import TEXTURE_SIZE, texture_bank

wp.config.log_level = wp.LOG_ERROR  # Warp greets on stdout, which belongs to the results, and warns of having no GPU.
_DEVICE = "cpu"


def _array(values: Sequence[np.ndarray], dtype: type) -> wp.array:
    return wp.array(np.concatenate(values), dtype=dtype, device=_DEVICE)


@cache
def _textures() -> wp.array:
    return _array([texture_bank()], wp.vec4)


def _look(material: Material) -> kernels.Look:
    look = kernels.Look()
    for name in kernels.Look.vars:  # type: ignore[attr-defined]
        setattr(look, name, getattr(material, name))
    return look


class _Layer:
    """Surfaces joined into one mesh, and the picture that they were last drawn into."""

    def __init__(self, surfaces: Sequence[Surface], shape: tuple[int, int, int]) -> None:
        starts = np.cumsum([0, *(len(s.vertices) for s in surfaces)])
        faces = [s.faces.ravel() + start for s, start in zip(surfaces, starts, strict=False)]
        self.mesh = wp.Mesh(_array([s.vertices for s in surfaces], wp.vec3), _array(faces, wp.int32))
        self.data = kernels.Layer()
        self.data.mesh = self.mesh.id
        self.data.normals = _array([s.normals for s in surfaces], wp.vec3)
        texels = [TEXTURE_SIZE * (s.uv / s.material.tile_m + s.material.tile_offset) for s in surfaces]
        self.data.texels = _array(texels, wp.vec2)
        self.data.surface_of_face = _array([np.full(len(s.faces), i) for i, s in enumerate(surfaces)], wp.int32)
        self.data.looks = wp.array([_look(s.material) for s in surfaces], dtype=kernels.Look, device=_DEVICE)
        self.data.textures = _textures()
        self.picture = _blank(shape)
        self._surfaces = wp.empty(shape, dtype=wp.int32, device=_DEVICE)
        tile_shape = (2, -(-shape[1] // kernels.TILE), -(-shape[2] // kernels.TILE))
        self._tiles = wp.ones(tile_shape, dtype=wp.uint8, device=_DEVICE)

    def move(self, surfaces: Sequence[Surface], scope: kernels.Scope, shadow_depth: float) -> None:
        """Take new vertices, and from now on trace only where they can show."""
        self.mesh.points.numpy()[:] = np.concatenate([s.vertices for s in surfaces])
        self.data.normals.numpy()[:] = np.concatenate([s.normals for s in surfaces])
        self.mesh.refit()
        self._tiles.zero_()
        inputs = [self.data, scope, shadow_depth, self._tiles]
        wp.launch(kernels.mark_tiles, (2, len(self.data.surface_of_face)), inputs, device=_DEVICE)

    def draw(self, scope: kernels.Scope, behind: kernels.Picture) -> None:
        inputs = [self.data, scope, self._tiles, behind, self.picture, self._surfaces]
        for kernel in (kernels.trace_centres, kernels.finish):
            wp.launch(kernel, self._surfaces.shape, inputs, device=_DEVICE)


def _blank(shape: tuple[int, int, int]) -> kernels.Picture:
    picture = kernels.Picture()
    picture.colour = wp.zeros(shape, dtype=wp.vec3, device=_DEVICE)
    picture.depth = wp.full(shape, kernels.FAR, dtype=wp.float32, device=_DEVICE)
    return picture


def _scope(endoscope: Endoscope) -> kernels.Scope:
    eyes, calibration = endoscope.world_from_eyes, endoscope.calibration
    scope = kernels.Scope()
    scope.origins = _array([eyes[:, :3, 3]], wp.vec3)
    rays = eyes[:, :3, :3] @ np.linalg.inv([calibration.left.matrix, calibration.right.matrix])
    scope.ray_from_pixel = _array([rays], wp.mat33)
    scope.light, scope.axis = wp.vec3(*endoscope.light_position), wp.vec3(*eyes[0, :3, 2])
    scope.focus = endoscope.light_focus
    return scope


class Renderer:
    """Traces `still` once. Each `render` then traces only the pixels that the moving surfaces and shadows reach."""

    def __init__(self, endoscope: Endoscope, still: Sequence[Surface]) -> None:
        self._shape = (2, *endoscope.calibration.size)
        self._scope = _scope(endoscope)
        background = _Layer(still, self._shape)
        background.draw(self._scope, _blank(self._shape))
        self._background = self._picture = background.picture
        self._shadow_depth = float(self._background.depth.numpy().max())
        self._foreground: _Layer | None = None

    def render(self, moving: Sequence[Surface]) -> np.ndarray:
        """Both eyes' linear light, (2, H, W, 3), valid until the next call.

        `moving` holds the same surfaces on every call, wherever their vertices now are.
        """
        if moving:
            self._foreground = self._foreground or _Layer(moving, self._shape)
            self._foreground.move(moving, self._scope, self._shadow_depth)
            self._foreground.draw(self._scope, self._background)
            self._picture = self._foreground.picture
        return self._picture.colour.numpy()

    def depth(self) -> np.ndarray:
        """Of the last picture, (2, H, W) metres through each pixel's centre; NaN where there is nothing."""
        depth = self._picture.depth.numpy()
        return np.where(depth < kernels.FAR, depth, np.nan)
