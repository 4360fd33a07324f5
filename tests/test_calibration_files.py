import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from stereo_rig import make_rig

from robot.calibration_check import rig_faults
from robot.calibration_files import read_calibration
from robot.camera import StereoCalibration
from robot.errors import InputError
from robot.frames import invert, make_pose

RIG = make_rig()


def write(path, text):
    path.write_text(text)
    return path


def own(folder, rig):
    return [write(folder / "rig.json", json.dumps(rig.to_json()))]


def opencv(folder, rig, suffix="yml", unit=1000, sized=True, letter="M"):
    left, right, pose = rig.left, rig.right, rig.right_from_left
    files = {
        "intrinsics": {
            f"{letter}1": left.matrix,
            "D1": left.distortion,
            f"{letter}2": right.matrix,
            "D2": right.distortion,
        },
        "extrinsics": {"R": pose[:3, :3], "T": pose[:3, 3:] * unit},
    }
    files["intrinsics"] |= {"image_width": rig.size[1], "image_height": rig.size[0]} if sized else {}
    for name, nodes in files.items():
        storage = cv2.FileStorage(str(folder / f"{name}.{suffix}"), cv2.FILE_STORAGE_WRITE)
        for key, value in nodes.items():
            storage.write(key, value)
        storage.release()
    return [folder / f"{name}.{suffix}" for name in files]


def opencv_4_in_one_file(folder, rig):
    bodies = [path.read_text().split("---")[1] for path in opencv(folder, rig)]
    return [write(folder / "stereo.yaml", "%YAML:1.0\n---" + "".join(bodies))]


def ros(folder, rig):
    left, right, pose = rig.left, rig.right, rig.right_from_left
    r1, r2, p1, p2, *_ = cv2.stereoRectify(
        left.matrix, left.distortion, right.matrix, right.distortion, rig.size[::-1], pose[:3, :3], pose[:3, 3:]
    )
    names = ("camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix")
    paths = []
    for file, eye, r, p in (("a", left, r1, p1), ("b", right, r2, p2)):
        nodes = {
            n: {"data": m.ravel().tolist()} for n, m in zip(names, (eye.matrix, eye.distortion, r, p), strict=True)
        }
        nodes |= {"image_width": rig.size[1], "image_height": rig.size[0], "distortion_model": "plumb_bob"}
        paths.append(write(folder / f"{file}.yaml", yaml.safe_dump(nodes)))
    return paths


def ini(folder, rig):
    lines = []
    for name, eye in (("StereoLeft", rig.left), ("StereoRight", rig.right)):
        (fx, _, x), (_, fy, y), _ = eye.matrix
        lines += [f"[{name}]", f"res_x={rig.size[1]}", f"res_y={rig.size[0]}"]
        lines += [f"fc_x={fx}", f"fc_y={fy}", f"cc_x={x}", f"cc_y={y}"]
        lines += [f"kc_{i}={k}" for i, k in enumerate([*eye.distortion, 0, 0, 0])]
    lines += [f"R_{i}={r}" for i, r in enumerate(rig.right_from_left[:3, :3].ravel())]
    lines += [f"T_{i}={t * 1000}" for i, t in enumerate(rig.right_from_left[:3, 3])]
    return [write(folder / "StereoCalibration.ini", "\n".join(lines))]


def plain(folder, rig):
    files = {"l2r": make_pose(rig.right_from_left[:3, 3] * 1000, rig.right_from_left[:3, :3])}
    for name, eye in (("left", rig.left), ("right", rig.right)):
        files |= {f"{name}.intrinsic": eye.matrix, f"{name}.distortion": eye.distortion}
    for name, values in files.items():
        np.savetxt(folder / f"{name}.txt", values)
    return [folder / f"{name}.txt" for name in files]


def xml_in_metres(folder, rig):
    return opencv(folder, rig, "xml", unit=1)


def json_without_size(folder, rig):
    return opencv(folder, rig, "json", sized=False, letter="K")


def assert_same(a, b):
    assert a.size == b.size
    assert a.right_from_left == pytest.approx(b.right_from_left, abs=1e-9)
    for x, y in ((a.left, b.left), (a.right, b.right)):
        assert x.matrix == pytest.approx(y.matrix)
        assert np.trim_zeros(x.distortion) == pytest.approx(np.trim_zeros(y.distortion))


FORMATS = [own, opencv, opencv_4_in_one_file, xml_in_metres, json_without_size, ros, ini, plain]


@pytest.mark.parametrize("save", FORMATS)
def test_every_format_gives_the_same_calibration_in_any_order_and_from_windows(tmp_path, save):
    paths = save(tmp_path, RIG)
    assert_same(read_calibration(paths, RIG.size), RIG)
    for path in paths:
        path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert_same(read_calibration(paths[::-1], RIG.size), RIG)


@pytest.mark.parametrize("save", [own, opencv, ros, ini])
def test_a_calibration_is_rescaled_to_the_images(tmp_path, save):
    half = read_calibration(save(tmp_path, RIG), (135, 240))
    point = np.array([[0.01, -0.02, 0.07]])
    assert half.right.project(point) + 0.5 == pytest.approx((RIG.right.project(point) + 0.5) / 2)
    with pytest.raises(InputError, match="another shape"):
        read_calibration(save(tmp_path, RIG), (480, 640))


@pytest.mark.parametrize("size", [(135, 240), (180, 320), (540, 960)])
def test_resized_images_are_noticed_when_no_size_is_stated(tmp_path, size):
    with pytest.raises(InputError, match="State the size"):
        read_calibration(plain(tmp_path, RIG), size)


@pytest.mark.parametrize("save", FORMATS)
def test_swapped_eyes_are_refused(tmp_path, save):
    swapped = StereoCalibration(RIG.size, RIG.right, RIG.left, invert(RIG.right_from_left))
    with pytest.raises(InputError, match="swapped"):
        read_calibration(save(tmp_path, swapped), RIG.size)


@pytest.mark.parametrize("save", FORMATS)
def test_a_truncated_file_is_refused(tmp_path, save):
    paths = save(tmp_path, RIG)
    write(paths[0], paths[0].read_text()[:150])
    with pytest.raises(InputError, match=paths[0].name):
        read_calibration(paths, RIG.size)


def test_doubtful_calibrations_are_refused_with_the_cause(tmp_path):
    with pytest.raises(InputError, match="square size"):
        read_calibration(opencv(tmp_path, RIG, unit=100), RIG.size)
    with pytest.raises(InputError, match="lacks the rotation"):
        read_calibration(opencv(tmp_path, RIG)[:1], RIG.size)
    with pytest.raises(InputError, match="lacks the right distortion"):
        read_calibration(plain(tmp_path, RIG)[:-1], RIG.size)
    for translation, cause in (((-0.004, 0, 0.002), "27 degrees"), ((-5, 0, 0), "5e.03 mm")):
        with pytest.raises(InputError, match=cause):
            read_calibration(own(tmp_path, replace(RIG, right_from_left=make_pose(translation))), RIG.size)


@pytest.mark.parametrize("save", FORMATS)
def test_an_unusual_baseline_must_be_confirmed(tmp_path, save):
    paths = save(tmp_path, replace(RIG, right_from_left=make_pose((-0.0126, 0, 0))))
    with pytest.raises(InputError, match=r"confirmed_baseline_mm: 12\.6"):
        read_calibration(paths, RIG.size)
    paths = [*paths, tmp_path / "confirmed.yaml"]
    paths[-1].write_text("confirmed_baseline_mm: 12.6")
    wide = StereoCalibration.from_json(read_calibration(paths, RIG.size).resized((135, 240)).to_json())
    assert wide.baseline_m == pytest.approx(0.0126) and not rig_faults(wide)
    paths[-1].write_text("confirmed_baseline_mm: 5")
    with pytest.raises(InputError, match="but confirmed_baseline_mm is 5"):
        read_calibration(paths, RIG.size)


def test_a_further_file_can_state_the_size(tmp_path):
    (tmp_path / "size.yaml").write_text("image_width: 480\nimage_height: 270")
    half = read_calibration([*plain(tmp_path, RIG), tmp_path / "size.yaml"], (135, 240))
    assert_same(half, RIG.resized((135, 240)))


def test_the_real_wrong_files_are_refused(samples):
    with pytest.raises(InputError, match=r"12\.6 mm"):
        read_calibration(sorted((samples / "calibration" / "ros_camera_info").iterdir()), (576, 720))
    with pytest.raises(InputError, match="holds no stereo calibration"):
        read_calibration([samples / "calibration" / "hand_eye" / "PSM2_registration.json"], (576, 720))
