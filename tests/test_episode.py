from dataclasses import replace

import numpy as np
import pytest
from recordings import frame, make_episode, straight

from robot.episode import check_episode, resample
from robot.errors import InputError
from robot.images import decode_image, encode_jpeg
from robot.observation import LEFT, Commander

STRAIGHT = {"PSM1": straight}


def imitated(episode):
    return episode.arms["PSM1"].commander == Commander.DEMONSTRATOR


def test_an_episode_on_the_grid_comes_back_equal():
    episode = make_episode(3 + np.cumsum(np.full(50, 0.1)))
    episode.arms["PSM1"].commander[[0, 7, 8, 49]] = [2, 3, 1, 3]
    again = resample(episode, 10)
    np.testing.assert_array_equal(again.time, episode.time)
    for name, values in vars(episode.arms["PSM1"]).items():
        np.testing.assert_array_equal(getattr(again.arms["PSM1"], name), values)
    assert list(again.cameras[LEFT].frames) == episode.cameras[LEFT].frames


def test_camera_delay_is_undone():
    time = np.arange(60) / 30
    episode = resample(make_episode(time, STRAIGHT, camera_time=time - 0.15), 10)
    check_episode(episode)
    np.testing.assert_allclose(np.diff(episode.time), 0.1)
    for step in range(len(episode)):
        number = 5 + 3 * step  # The first five frames were captured before the arms' record begins.
        seen = episode.observation(step)
        np.testing.assert_array_equal(seen.images[LEFT].rgb, frame(number))
        np.testing.assert_allclose(seen.arms["PSM1"].setpoint_pose, straight(time - 0.15)[0][number], atol=1e-12)
        assert seen.images[LEFT].time == seen.time
    assert imitated(episode).all()


def test_a_step_that_spans_someone_elses_motion_is_theirs():
    episode = make_episode(np.arange(31) / 30)
    episode.arms["PSM1"].commander[[4, 12]] = Commander.DISTURBANCE, Commander.POLICY
    assert resample(episode, 10).arms["PSM1"].commander.tolist() == [0, 0, 3, 0, 1, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("frozen_camera", [False, True])
def test_gaps_are_not_imitated(frozen_camera):
    time = np.arange(91) / 30
    gap = (time > 1.01) & (time < 1.99)
    episode = make_episode(time, camera_time=np.where(gap, 1.0, time)) if frozen_camera else make_episode(time[~gap])
    assert np.flatnonzero(~imitated(resample(episode, 10))).tolist() == list(range(11, 21))


def test_jitter_and_a_dropped_frame_are_no_gap():
    time = np.delete(np.arange(90) / 30 + np.random.default_rng(0).uniform(0, 0.005, 90), 40)
    assert imitated(resample(make_episode(time), 30)).all()


def test_clocks_that_cannot_be_right_are_refused():
    time = np.arange(5.0)
    with pytest.raises(InputError, match="clocks"):
        resample(make_episode(time, camera_time=time + 1000), 10)
    with pytest.raises(InputError, match="unit of its times"):
        resample(make_episode(time * 1e8), 10)


def test_faults_are_named():
    with pytest.raises(InputError, match="the time does not increase at step 2"):
        check_episode(make_episode([0, 0.1, 0.1, 0.2]))
    episode = make_episode(np.arange(5) / 10)
    with pytest.raises(InputError, match=r"PSM1's measured pose has shape \(5, 4, 4\)"):
        check_episode(replace(episode, time=episode.time[:4]))
    episode.arms["PSM1"].setpoint_jaw[3] = np.inf
    with pytest.raises(InputError, match=r"PSM1's setpoint jaw .* at step 3"):
        check_episode(episode)


def test_a_thin_coloured_line_survives_jpeg():
    rgb = np.full((32, 32, 3), (180, 60, 60), np.uint8)
    rgb[:, 15] = (60, 60, 220)
    assert np.abs(decode_image(encode_jpeg(rgb), "line").astype(int) - rgb).max() < 10


def test_damaged_images_are_named():
    jpeg = encode_jpeg(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    for data in (b"", b"not a picture", jpeg[: len(jpeg) // 2]):
        with pytest.raises(InputError, match="frame 7"):
            decode_image(data, "frame 7")
