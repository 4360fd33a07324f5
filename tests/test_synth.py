import shutil

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from policies.geometry.base import unproject
from robot.keypoints import Visibility
from sst.cli.data import main
from sst.cli.train import main as train
from sst.data.pair_files import find_pairs, read_pair
from sst.data.pairs import PairDataset
from surgical3d.surfaces import PART_LIMIT, Part

pytest.importorskip("warp", reason="the simulator needs Python 3.11")

SIZE = (96, 160)
SYNTH = ("synth", "--size", *map(str, SIZE), "--workers", "1", "--out")


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    main([*SYNTH, str(folder), "--pairs", "16"])
    return folder


def contents(pair):
    return {path.name: path.read_bytes() for path in pair.iterdir()}


def test_a_pair_depends_on_its_seed_and_number_alone(pairs, tmp_path, run_json):
    for shard in (2, 0):
        run_json(main, *SYNTH, tmp_path, "--pairs", 4, "--shard", shard, "--shards", 3)
    assert [pair.name[-1] for pair in find_pairs(tmp_path)] == ["0", "2", "3"]
    assert run_json(main, *SYNTH, tmp_path, "--pairs", 4)["rendered"] == 1
    assert list(map(contents, find_pairs(tmp_path))) == list(map(contents, find_pairs(pairs)[:4]))
    run_json(main, *SYNTH, tmp_path, "--pairs", 1, "--seed", 1)
    assert contents(find_pairs(tmp_path)[-1]) != contents(find_pairs(pairs)[0])


def test_settings_that_do_not_fit_are_refused(pairs, tmp_path, refusal):
    assert "another --size" in refusal(main, "synth", "--pairs", 3, "--out", pairs)
    assert "height, then the width" in refusal(main, "synth", "--size", 1920, 1080, "--out", tmp_path)
    assert "counts from 0" in refusal(main, *SYNTH, tmp_path, "--shard", 2, "--shards", 2)


def test_a_dry_lab_is_seen_from_further_off(pairs, tmp_path, run_json, refusal):
    run_json(main, *SYNTH, tmp_path, "--pairs", 4, "--scenes", "dry-lab")
    near, far = (np.nanmedian([read_pair(pair).depths for pair in find_pairs(x)]) for x in (pairs, tmp_path))
    assert far > 1.4 * near
    assert "another --scenes" in refusal(main, *SYNTH, tmp_path, "--pairs", 5)


def test_a_users_texture_shows_on_the_tissue(pairs, tmp_path, run_json, refusal):
    (assets := tmp_path / "assets").mkdir()
    Image.new("RGB", (64, 64), (10, 220, 10)).save(assets / "green.png")
    run_json(main, *SYNTH, tmp_path / "out", "--pairs", 4, "--assets", assets)

    def green_share(folder):
        read = [read_pair(pair) for pair in find_pairs(folder)[:4]]
        red, green, _ = np.concatenate([pair.images[pair.masks == Part.TISSUE] for pair in read]).T
        return np.mean(green > 2.0 * red)

    assert green_share(pairs) < 0.02 and green_share(tmp_path / "out") > 0.2
    assert "another --assets" in refusal(main, *SYNTH, tmp_path / "out")


def test_keypoints_agree_with_the_masks_depths_and_calibration(pairs):
    seen, on_their_tool = set(), []
    for pair in map(read_pair, find_pairs(pairs)):
        for number, tool in enumerate(pair.tools, 1):
            np.testing.assert_allclose(pair.calibration.left.project(tool.points), tool.pixels[0], atol=1e-6)
            disparities = np.column_stack([tool.pixels[0], tool.pixels[0, :, 0] - tool.pixels[1, :, 0]])
            points = cv2.perspectiveTransform(disparities[None], pair.calibration.pixel_to_point())[0]
            np.testing.assert_allclose(points, tool.points, atol=1e-6)
            for (eye, index), state in np.ndenumerate(tool.visibility):
                seen.add(state)
                x, y = np.rint(tool.pixels[eye, index]).astype(int)
                if not (0 <= x < SIZE[1] and 0 <= y < SIZE[0]):
                    assert state == Visibility.OUTSIDE
                elif state == Visibility.OCCLUDED:
                    assert pair.depths[eye, y, x] < tool.points[index, 2] + 1e-5
                elif state == Visibility.VISIBLE and tool.names[index] != "grip":
                    on_their_tool.append(pair.masks[eye, y, x] // PART_LIMIT == number)
    assert seen == set(Visibility)
    assert np.mean(on_their_tool) > 0.9  # A tip is narrower than a pixel at this size.


@pytest.mark.parametrize("augment", [False, True])
def test_a_training_samples_disparity_leads_to_the_same_point_in_the_other_eye(pairs, augment):
    torch.manual_seed(0)
    dataset = PairDataset(find_pairs(pairs), SIZE, augment)
    for index in range(len(dataset)):
        sample = dataset.batch([index])
        left = unproject(sample["disparity_left"], sample["pixel_to_point"])[0].numpy()
        right = unproject(sample["disparity_right"], sample["pixel_to_point"], right_eye=True)[0].numpy()
        rows, columns = np.indices(SIZE, np.float32)
        columns -= sample["disparity_left"][0].nan_to_num().numpy()
        matched = cv2.remap(right, columns, rows, cv2.INTER_LINEAR, borderValue=(np.nan,) * 3)
        # The eyes' rows are slightly out, and augmentation adds to that.
        assert np.nanmedian(np.linalg.norm(matched - left, axis=-1)) < (5e-4 if augment else 2e-4)
        both = read_pair(dataset.folders[index]).depths
        flipped = [stored[::down] for stored in (both[0], both[1, :, ::-1]) for down in (1, -1)]
        assert min(np.nanmax(abs(left[..., 2] - stored)) for stored in flipped) < 1e-5


def test_a_damaged_pair_is_named(pairs, tmp_path, refusal):
    folder = shutil.copytree(pairs, tmp_path / "pairs")
    damaged = find_pairs(folder)[0] / "right.png"
    damaged.write_bytes(damaged.read_bytes()[:100])
    assert str(damaged) in refusal(train, "geometry", "--data", folder, "--out", tmp_path / "run", "--steps", 2)
