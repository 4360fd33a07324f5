"""A scanned mesh made fit to draw: a few thousand triangles, with its colours in one picture.

The picture holds the mesh as seen from six sides, so it serves textures, vertex colours and several materials alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import trimesh
from scipy import ndimage

from surgical3d.textures import TEXTURE_SIZE

TRIANGLES = 5000
_VIEW = TEXTURE_SIZE // 3  # Texels a side of each of the six views.
_SAMPLES = 400_000
_ACROSS = np.array([(1, 2), (0, 2), (0, 1)])  # The two axes that a view along each axis shows.
TILE = 2 * TEXTURE_SIZE / (_VIEW - 3)  # The picture's side, in the units of a scan's vertices.


@dataclass(frozen=True)
class Scan:
    """Centred, longest along x and flattest along z, and reaching to 1."""

    vertices: np.ndarray
    normals: np.ndarray
    uv: np.ndarray  # 0 to 1 across the picture
    faces: np.ndarray
    picture: np.ndarray | None  # (TEXTURE_SIZE, TEXTURE_SIZE, 3) uint8, if the mesh has colours


def _texels(points: np.ndarray, views: np.ndarray) -> np.ndarray:
    """The (column, row) of points in their views. Views 0 to 2 are from +x, +y and +z, and 3 to 5 from behind."""
    seen = np.take_along_axis(points, _ACROSS[views % 3], 1)
    return (np.column_stack([views % 3, views // 3]) + 0.5) * _VIEW + seen * TEXTURE_SIZE / TILE


def _colours(mesh: trimesh.Trimesh, faces: np.ndarray, weights: np.ndarray) -> np.ndarray | None:
    """At points given by their faces and the weights of those faces' corners."""

    def blend(values: np.ndarray) -> np.ndarray:
        return np.einsum("nc,ncv->nv", weights, values[mesh.faces[faces]])

    visual = mesh.visual
    if isinstance(visual, trimesh.visual.ColorVisuals) and visual.defined:
        return visual.face_colors[faces, :3] if visual.kind == "face" else blend(visual.vertex_colors[:, :3])
    if isinstance(visual, trimesh.visual.TextureVisuals) and visual.uv is not None:
        image = getattr(visual.material, "baseColorTexture", None) or getattr(visual.material, "image", None)
        if image and min(image.size) > 2:  # trimesh gives a mesh that has no texture a tiny grey one.
            return np.asarray(trimesh.visual.color.uv_to_color(blend(visual.uv), image))[:, :3]
    return None


def _picture(meshes: Sequence[trimesh.Trimesh]) -> np.ndarray | None:
    rng, area, samples = np.random.default_rng(0), sum(mesh.area for mesh in meshes), []
    for mesh in meshes:
        faces = rng.choice(len(mesh.faces), int(_SAMPLES * mesh.area / area) + 1, p=mesh.area_faces / mesh.area)
        weights = rng.dirichlet(np.ones(3), len(faces))
        if (colours := _colours(mesh, faces, weights)) is not None:
            points = np.einsum("nc,ncv->nv", weights, mesh.triangles[faces])
            samples.append(np.hstack([points, mesh.face_normals[faces], colours]))
    if not samples:
        return None
    points, normals, colours = np.hsplit(np.vstack(samples), 3)
    picture = np.full((TEXTURE_SIZE, TEXTURE_SIZE, 3), np.nan)
    for view, direction in enumerate(np.vstack([np.eye(3), -np.eye(3)])):
        facing = np.flatnonzero(normals @ direction > 0.2)
        nearest_last = facing[np.argsort(points[facing] @ direction)]
        columns, rows = np.rint(_texels(points[nearest_last], np.full(len(facing), view))).astype(int).T
        picture[rows, columns] = colours[nearest_last]
    painted = ndimage.distance_transform_edt(np.isnan(picture[..., 0]), return_distances=False, return_indices=True)
    return np.rint(picture[tuple(painted)]).astype(np.uint8)


def _simplified(mesh: trimesh.Trimesh) -> trimesh.Trimesh:
    """Merge the vertices in each cell of a grid, which grows coarser until few enough triangles are left."""
    vertices, faces = mesh.vertices, mesh.faces
    cell = np.sqrt(mesh.area / TRIANGLES) if len(faces) > TRIANGLES else 1e-5
    while True:
        cells = np.rint((vertices + 1) / cell).astype(np.int64) @ (1, 2**20, 2**40)
        _, merged, counts = np.unique(cells, return_inverse=True, return_counts=True)
        kept = merged[faces]
        kept = kept[(kept != np.roll(kept, 1, 1)).all(1)]
        kept = kept[np.unique(np.sort(kept), axis=0, return_index=True)[1]]
        if len(kept) <= TRIANGLES:
            centres = np.column_stack([np.bincount(merged, axis) / counts for axis in vertices.T])
            return trimesh.Trimesh(centres, kept, process=False)
        cell *= 1.2


def prepare_scan(meshes: Sequence[trimesh.Trimesh]) -> Scan:
    """From the parts of one object, in any unit."""
    corners = np.vstack([mesh.vertices[mesh.referenced_vertices] for mesh in meshes])
    axes = np.linalg.eigh(np.cov(corners.T))[1][:, ::-1]
    axes[:, 2] *= np.linalg.det(axes)  # A turn, not a mirror image.
    low, high = (corners @ axes).min(0), (corners @ axes).max(0)
    for mesh in meshes:
        mesh.vertices = (mesh.vertices @ axes - (low + high) / 2) / ((high - low).max() / 2)
    joined = trimesh.util.append_faces([mesh.vertices for mesh in meshes], [mesh.faces for mesh in meshes])
    whole = trimesh.Trimesh(*joined, process=False)
    whole.remove_unreferenced_vertices()
    simple = _simplified(whole)
    # A vertex is repeated for each view that one of its triangles is in.
    views = np.hstack([simple.face_normals, -simple.face_normals]).argmax(1)
    used, faces = np.unique(6 * simple.faces + views[:, None], return_inverse=True)
    vertices, normals = np.array(simple.vertices[used // 6]), simple.vertex_normals[used // 6]
    return Scan(vertices, normals, _texels(vertices, used % 6) / TEXTURE_SIZE, faces.reshape(-1, 3), _picture(meshes))
