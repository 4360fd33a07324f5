"""A user's own scanned meshes and pictures of tissue, read from a folder."""

import hashlib
import io
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import trimesh
from PIL import Image, ImageOps

from robot.errors import InputError
from robot.images import decode_image
from surgical3d.scans import TILE, Scan, prepare_scan
from surgical3d.surfaces import Material, Surface
from surgical3d.textures import TEXTURE_SIZE

MESH_SUFFIXES = (".obj", ".ply", ".stl", ".glb")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
MAX_FILES, MAX_FILE_MB, MAX_TRIANGLES = 1000, 500, 5_000_000
_LINEAR = (np.arange(256, dtype=np.float32) / 255) ** 2  # The inverse of the sensor's gamma.


def _painted(material: Material, picture: np.ndarray) -> Material:
    """As wet and as finely mottled as before, in a picture's colours."""
    image = cv2.LUT(picture, _LINEAR)
    return replace(material, colour=(0.75, 0.75, 0.75), mottle_colour=(1.0, 1.0, 1.0), vessels=0.0, image=image)


@dataclass(frozen=True)
class Assets:
    scans: tuple[Scan, ...]
    pictures: tuple[np.ndarray, ...]  # Each (TEXTURE_SIZE, TEXTURE_SIZE, 3) uint8, and tiling.
    digest: str  # Of the files' contents.

    def textured(self, rng: np.random.Generator, material: Material) -> Material:
        """With one of the pictures, if there are any."""
        return _painted(material, self.pictures[rng.integers(len(self.pictures))]) if self.pictures else material

    def organ(self, rng: np.random.Generator, size: float, material: Material) -> Surface:
        """One of the scans, reaching `size` from its centre, in its own colours or else in `material`'s."""
        scan = self.scans[rng.integers(len(self.scans))]
        if scan.picture is not None:
            material = replace(_painted(material, scan.picture), tile_m=TILE * size, tile_offset=0.0)
        return Surface(size * scan.vertices, scan.normals, TILE * size * scan.uv, scan.faces, material)


def _as_utf8(name: str, data: bytes) -> bytes:
    """trimesh reads text in no other encoding, even in a comment."""
    return data.decode(errors="replace").encode() if name.lower().endswith((".obj", ".mtl")) else data


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_FILE_MB * 1e6:
            raise InputError(f"{path} is larger than {MAX_FILE_MB} MB. Save a smaller version.")
        return _as_utf8(path.name, path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Restore it or take it out.") from error


class _Companions(trimesh.resolvers.FilePathResolver):
    """Notes the materials and textures that a mesh names, since trimesh passes over those that are missing."""

    def __init__(self, mesh: Path) -> None:
        super().__init__(str(mesh))
        self.found: dict[str, bytes] = {}
        self.missing: list[str] = []

    def get(self, name: str) -> bytes:
        try:
            self.found[name] = _as_utf8(name, super().get(name))
        except (OSError, ValueError):
            self.missing.append(name)
            raise
        return self.found[name]


def _read_scan(path: Path, data: bytes) -> tuple[Scan, list[bytes]]:
    """A mesh, and the contents of the files that it names."""
    companions, kind = _Companions(path), path.suffix[1:].lower()
    try:
        parts = trimesh.load(io.BytesIO(data), kind, companions, force="scene").dump()  # type: ignore[attr-defined]
    except Exception as error:  # trimesh's readers raise whatever they meet.
        raise InputError(f"{path} cannot be read as {kind.upper()} ({error}). Export it again.") from error
    if companions.missing:
        raise InputError(f"{path} names {companions.missing[0]}, which is not beside it. Copy it there.")
    for name, contents in companions.found.items():
        if name.lower().endswith(IMAGE_SUFFIXES):
            _read_picture(path.parent / name, contents)  # trimesh passes over a damaged one too.
    meshes = [part for part in parts if isinstance(part, trimesh.Trimesh) and part.area > 0]
    if not meshes:
        raise InputError(f"{path} holds no triangles. Export it as a surface mesh, or take it out.")
    if (count := sum(len(mesh.faces) for mesh in meshes)) > MAX_TRIANGLES:
        raise InputError(f"{path} has {count:,} triangles, and the limit is {MAX_TRIANGLES:,}. Decimate it.")
    return prepare_scan(meshes), list(companions.found.values())


def _read_picture(path: Path, data: bytes) -> np.ndarray:
    """The middle square of an image, with opposite edges blended so that it tiles."""
    rim = TEXTURE_SIZE // 8
    image = Image.fromarray(decode_image(data, path, cv2.IMREAD_COLOR_RGB))
    square = ImageOps.fit(image, (TEXTURE_SIZE + rim, TEXTURE_SIZE + rim))
    picture, fade = np.array(square, np.float32), np.linspace(1, 0, rim)[:, None, None]
    for _ in range(2):
        picture[:rim] += fade * (picture[TEXTURE_SIZE:] - picture[:rim])
        picture = picture[:TEXTURE_SIZE].swapaxes(0, 1)
    return np.rint(picture).astype(np.uint8, order="C")


def load_assets(folder: Path) -> Assets:
    """Every mesh and image in a folder and below it. An image that a mesh names is used on that mesh alone."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds your meshes and textures.")
    suffixes = MESH_SUFFIXES + IMAGE_SUFFIXES
    paths = sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not path.is_dir()
        and not any(name.startswith(".") for name in path.relative_to(folder).parts)
    )
    if not paths:
        raise InputError(f"{folder} holds no meshes or textures. Add files that end in {', '.join(suffixes)}.")
    if len(paths) > MAX_FILES:
        raise InputError(f"{folder} holds {len(paths)} meshes and textures, and the limit is {MAX_FILES}. Keep fewer.")
    scans, pictures, digests = [], [], []
    for path in (path for path in paths if path.suffix.lower() in MESH_SUFFIXES):
        scan, companions = _read_scan(path, data := _read(path))
        scans.append(scan)
        digests += [hashlib.sha256(contents).digest() for contents in (data, *companions)]
    for path in (path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES):
        if (digest := hashlib.sha256(data := _read(path)).digest()) not in digests:
            pictures.append(_read_picture(path, data))
            digests.append(digest)
    return Assets(tuple(scans), tuple(pictures), hashlib.sha256(b"".join(digests)).hexdigest())
