import pickle

import numpy as np
import pytest
import trimesh
from PIL import Image

from robot.camera import StereoCalibration
from robot.errors import InputError
from robot.frames import look_at
from surgical3d import anatomy, assets, scans
from surgical3d.assets import load_assets
from surgical3d.backgrounds import random_background
from surgical3d.endoscope import Endoscope
from surgical3d.renderer import Renderer

GREEN, BLUE = (0, 200, 0), (0, 0, 200)


def egg(subdivisions=3, scale=1.0):
    """Off centre, and blunter towards +x."""
    mesh = trimesh.creation.icosphere(subdivisions)
    mesh.vertices = scale * (mesh.vertices * (3, 2, 1) * (1 + 0.2 * mesh.vertices[:, :1] * (0, 1, 1)) + (50, 0, 0))
    return mesh


def textured_egg():
    """Green at the blunt end and blue at the other."""
    mesh, image = egg(), Image.new("RGB", (64, 64), BLUE)
    image.paste(GREEN, (0, 0, 64, 32))
    uv = np.column_stack([np.full(len(mesh.vertices), 0.5), 0.5 + (mesh.vertices[:, 0] - 50) / 7])
    mesh.visual = trimesh.visual.TextureVisuals(uv, image=image)
    return mesh


def coloured_egg():
    mesh = egg(5)
    mesh.visual.vertex_colors = np.where(mesh.vertices[:, :1] > 50, GREEN, BLUE).astype(np.uint8)
    return mesh


def organ(folder):
    rng = np.random.default_rng(0)
    return load_assets(folder).organ(rng, 0.03, anatomy.tissue(rng, "liver"))


@pytest.mark.parametrize(("name", "scale"), [("a.obj", 1), ("a.PLY", 1000), ("a.Stl", 0.001), ("a.glb", 25)])
def test_a_mesh_in_any_unit_becomes_an_organ(tmp_path, name, scale):
    egg(scale=scale).export(tmp_path / name, name[-3:].lower())
    surface = organ(tmp_path)
    np.testing.assert_allclose(np.ptp(surface.vertices, axis=0), (0.06, 0.04, 0.02), rtol=0.03)
    assert ((surface.normals * surface.vertices).sum(1) > 0).all()
    assert surface.material.image is None


@pytest.mark.parametrize(("name", "mesh"), [("a.obj", textured_egg), ("a.glb", textured_egg), ("a.ply", coloured_egg)])
def test_a_mesh_keeps_its_colours_where_they_were(tmp_path, name, mesh):
    mesh().export(tmp_path / name)
    surface = organ(tmp_path)
    assert 1000 < len(surface.faces) <= scans.TRIANGLES
    blunt = np.sign(surface.vertices[np.abs(surface.vertices[:, 1]) > 0.018, 0].mean())
    endoscope = Endoscope(StereoCalibration.rectified((32, 48), 60, 0.001), look_at((0, -0.04, 0.07), (0, 0, 0)))
    picture = Renderer(endoscope, [surface]).render([])[0]
    assert [picture[16, int(24 + side * 12 * blunt)].argmax() for side in (1, -1)] == [1, 2]


def test_a_mesh_s_own_texture_goes_on_no_other_organ(tmp_path):
    textured_egg().export(tmp_path / "a.obj")
    assert not load_assets(tmp_path).pictures


@pytest.mark.parametrize("name", ["deep/er/tissue.JPG", "scan.ply"])
def test_most_scenes_show_the_assets(tmp_path, name):
    path = tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    coloured_egg().export(path) if name.endswith("ply") else Image.new("RGB", (90, 40), GREEN).save(path)
    (tmp_path / "._scan.ply").write_text("What macOS leaves in an archive.")
    loaded = pickle.loads(pickle.dumps(load_assets(tmp_path)))
    endoscope = Endoscope(StereoCalibration.rectified((18, 32), 26, 0.005), look_at((0, -0.03, 0.07), (0, 0, 0)))
    shown = 0
    for seed in range(20):
        picture = Renderer(endoscope, random_background(np.random.default_rng(seed), loaded)).render([])
        shown += (picture[..., 1] > 8 * picture[..., ::2].max(-1)).mean() > 0.02
    assert shown > 10


def test_the_digest_follows_contents_and_not_the_folder(tmp_path):
    folder = tmp_path / "first"
    folder.mkdir()
    textured_egg().export(folder / "a.obj")
    digest = load_assets(folder).digest
    folder = folder.rename(tmp_path / "second")
    assert load_assets(folder).digest == digest
    Image.new("RGB", (8, 8), BLUE).save(next(folder.glob("*.png")))
    assert load_assets(folder).digest != digest


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("notes.txt", b"", "holds no meshes or textures"),
        ("a.png", b"words", "a.png is not an image"),
        ("a.glb", b"words", "a.glb cannot be read as GLB"),
        ("a.stl", b"", "a.stl holds no triangles"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\n", "a.obj holds no triangles"),
        ("a.obj", b"mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n", "names a.mtl"),
    ],
)
def test_unusable_files_are_refused(tmp_path, name, contents, cause):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(InputError, match=cause):
        load_assets(tmp_path)


@pytest.mark.parametrize(("limit", "cause"), [("FILES", "Keep fewer"), ("FILE_MB", "larger"), ("TRIANGLES", "1,280")])
def test_limits_are_enforced(tmp_path, monkeypatch, limit, cause):
    egg().export(tmp_path / "a.stl")
    monkeypatch.setattr(assets, f"MAX_{limit}", 0)
    with pytest.raises(InputError, match=cause):
        load_assets(tmp_path)


def test_a_damaged_texture_of_a_mesh_is_refused(tmp_path):
    textured_egg().export(tmp_path / "a.obj")
    next(tmp_path.glob("*.png")).write_text("words")
    with pytest.raises(InputError, match="png is not an image, or is damaged"):
        load_assets(tmp_path)


def test_other_encodings_and_bit_depths_are_read(tmp_path):
    (tmp_path / "a.obj").write_bytes("# vésicule\r\nv 0 0 0\r\nv 1 0 0\r\nv 0 1 0\r\nf 1 2 3\r\n".encode("cp1252"))
    Image.fromarray(np.full((9, 9), 100 * 256, np.uint16)).save(tmp_path / "a.png")
    loaded = load_assets(tmp_path)
    assert len(loaded.scans[0].faces) == 1
    assert (loaded.pictures[0] == 100).all()
