"""What Rerun shows of an episode, and of a policy's replay of it. Import this inside `rerun_file`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import rerun as rr
import rerun.blueprint as views
import torch

from robot.episode import Episode
from robot.errors import InputError
from robot.eye_alignment import black_border
from robot.frames import ENDOSCOPE_FROM_OPENCV, transform_points
from robot.images import encode_jpeg
from robot.keypoints import Keypoints
from robot.observation import LEFT, RIGHT
from robot.stereo_view import StereoView
from sst.depth import depth_view, estimate_in_view
from sst.evaluation.replay import Prediction
from sst.geometry_files import LoadedGeometry, load_geometry
from sst.progress import note
from sst.report.rerun_file import NewRecording

MAX_POINTS = 40_000  # Of one cloud.
_TIME = "time"
_GREY, _GREEN, _ORANGE, _BLUE = (150, 150, 150), (60, 200, 90), (255, 140, 0), (70, 150, 255)
_BY_VISIBILITY = np.array([(230, 50, 50), (240, 210, 40), _GREEN], np.uint8)
_MEDIA_TYPES = {b"\xff\xd8": "image/jpeg", b"\x89P": "image/png"}
_FARTHEST = 4  # In median distances. Points near infinity would make the viewer zoom out of the scene.
_ALIGNED_ON = 5  # Pairs of frames.


def cloud_model(name: str | None) -> LoadedGeometry:
    geometry = load_geometry(name)
    geometry.model.to("cuda" if torch.cuda.is_available() else "cpu")
    return geometry


@dataclass(frozen=True)
class Scenes:
    new_recording: NewRecording
    geometry: LoadedGeometry | None  # None shows no point cloud.
    cloud_period_s: float = 0.5

    def show(self, episode: Episode, predictions: Sequence[Prediction] = ()) -> None:
        with self.new_recording(str(episode.source)) as stream:
            _log_arms(stream, episode)
            _log_images(stream, episode)
            cloud, about_cloud = self._log_clouds(stream, episode)
            for prediction in predictions:
                _log_prediction(stream, episode, prediction)
            notes = [str(episode.source), *_about_paths(episode, bool(predictions)), about_cloud]
            stream.log("notes", rr.TextDocument("\n\n".join(notes), media_type="text/plain"), static=True)
            stream.send_blueprint(_layout(episode, cloud))

    def _log_clouds(self, stream: rr.RecordingStream, episode: Episode) -> tuple[str | None, str]:
        """Returns the root that they are under, and what to say of their frame."""
        if self.geometry is None:
            return None, "The point cloud was turned off."
        if not {LEFT, RIGHT} <= episode.cameras.keys():
            return None, "There is no point cloud, which needs both eyes."
        spread = np.unique(np.linspace(0, len(episode) - 1, _ALIGNED_ON).astype(int))
        pairs = [(episode.rgb(LEFT, step), episode.rgb(RIGHT, step)) for step in spread]
        try:
            view = depth_view(self.geometry, pairs, episode.info.calibration)
        except InputError as error:
            note(f"{episode.source} is shown without a point cloud. {error}")
            return None, f"There is no point cloud. {error}"
        root, about = _cloud_frame(episode)
        steps = np.arange(len(episode))
        if self.cloud_period_s:
            steps = np.unique((episode.time - episode.time[0]) // self.cloud_period_s, return_index=True)[1]
        for step in map(int, steps):
            points, colours = _cloud(self.geometry, view, episode.rgb(LEFT, step), episode.rgb(RIGHT, step))
            if root == "poses":
                points = transform_points(ENDOSCOPE_FROM_OPENCV, points)
            stream.set_time(_TIME, duration=episode.time[step])
            stream.log(f"{root}/cloud", rr.Points3D(points, colors=colours, radii=rr.Radius.ui_points(1.5)))
        stream.log("camera", rr.ViewCoordinates.RDF, static=True)
        return root, about


def _cloud_frame(episode: Episode) -> tuple[str, str]:
    apart = "The point cloud is a model's estimate, shown apart from the poses: "
    if episode.info.calibration is None:
        return "camera", apart + "without a calibration it is in normalised image space, and its sizes are not metres."
    if episode.info.pose_frame != "ECM":
        return (
            "camera",
            apart + f"it is in the left camera's frame, whose pose in {episode.info.pose_frame} is unknown.",
        )
    return "poses", (
        "The point cloud is a model's estimate. It is placed as if the left lens were at ECM's origin, with ECM's x to "
        "the left and y up. No hand-eye calibration is applied, so an offset between tools and cloud is no fault."
    )


def _about_paths(episode: Episode, replayed: bool) -> list[str]:
    lines = [
        f"Poses are in the frame {episode.info.pose_frame}, in metres. They are of each tool's wrist, not its tips.",
        "Grey is the whole recorded setpoint path, blue the measured path, and the axes are the measured pose.",
    ]
    if not episode.info.has_setpoints:
        lines.append("This recording has no setpoints, so the measured values stand in.")
    if replayed:
        lines.append(
            "Orange is the chunk predicted from this image, before blending and limits. Green is what was recorded "
            "over the same time. Keypoints, if the policy gives any, are green if visible, yellow if occluded and "
            "red if outside."
        )
    return lines


def _cloud(
    geometry: LoadedGeometry, view: StereoView, left: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    estimate = estimate_in_view(geometry, view, left, right)
    stride = math.ceil(math.sqrt(estimate.disparity.size / MAX_POINTS))
    y, x = np.indices(view.size)[:, ::stride, ::stride].reshape(2, -1)
    pixels = np.column_stack([x, y]).astype(float)
    homogeneous = np.column_stack([pixels, estimate.disparity[y, x], np.ones(len(x))]) @ view.pixel_to_point.T
    in_picture = (np.abs((view.source(pixels) + 0.5) / view.input_size[::-1] - 0.5) <= 0.5).all(axis=1)
    kept = in_picture & ~black_border(estimate.images[0])[y, x]
    kept &= homogeneous[:, 3] > max(np.median(homogeneous[:, 3]) / _FARTHEST, 0)
    return homogeneous[kept, :3] / homogeneous[kept, 3:], estimate.images[0][y, x][kept]


def _log_arms(stream: rr.RecordingStream, episode: Episode) -> None:
    if episode.info.pose_frame == "ECM":
        stream.log("poses", rr.ViewCoordinates.LUF, static=True)
    times = [rr.TimeColumn(_TIME, duration=episode.time)]
    for name, arm in episode.arms.items():
        for kind, poses, jaws, colour in (
            ("setpoint", arm.setpoint_pose, arm.setpoint_jaw, _GREY),
            ("measured", arm.measured_pose, arm.measured_jaw, _BLUE),
        ):
            stream.log(["poses", name, f"{kind}_path"], _path(poses[:, :3, 3], colour, 0.7), static=True)
            stream.send_columns(f"jaw_deg/{name}/{kind}", times, rr.Scalars.columns(scalars=np.degrees(jaws)))
        tool, poses = f"poses/{name}/tool", arm.measured_pose
        stream.send_columns(tool, times, rr.Transform3D.columns(translation=poses[:, :3, 3], mat3x3=poses[:, :3, :3]))
        axes = rr.Arrows3D(vectors=0.005 * np.eye(3), colors=255 * np.eye(3, dtype=np.uint8))
        stream.log(f"{tool}/axes", axes, static=True)


def _log_images(stream: rr.RecordingStream, episode: Episode) -> None:
    """Each picture once, from the first step that shows it, and as it is stored."""
    new = {name: np.diff(track.time, prepend=-np.inf) > 0 for name, track in episode.cameras.items()}
    for step, time in enumerate(episode.time):
        stream.set_time(_TIME, duration=time)
        for name, track in episode.cameras.items():
            if new[name][step]:
                data = track.frames[step]
                if data[:2] not in _MEDIA_TYPES:
                    data = encode_jpeg(episode.rgb(name, step))
                stream.log(f"images/{name}", rr.EncodedImage(contents=data, media_type=_MEDIA_TYPES[data[:2]]))


def _log_prediction(stream: rr.RecordingStream, episode: Episode, prediction: Prediction) -> None:
    stream.set_time(_TIME, duration=prediction.time)
    _log_keypoints(stream, episode, prediction.keypoints)
    plan = prediction.plan
    for name, arm in episode.arms.items():
        predicted = recorded = np.empty((0, 3))  # An empty path replaces the one before.
        if plan and name in plan.paths:
            predicted = plan.paths[name][:, :16].reshape(-1, 4, 4)[:, :3, 3]
            at = plan.time + np.arange(len(predicted)) / plan.rate_hz
            recorded = np.column_stack([np.interp(at, episode.time, axis) for axis in arm.setpoint_pose[:, :3, 3].T])
        stream.log(f"poses/{name}/predicted", _path(predicted, _ORANGE, 2))
        stream.log(f"poses/{name}/recorded", _path(recorded, _GREEN, 2))


def _log_keypoints(stream: rr.RecordingStream, episode: Episode, keypoints: Keypoints | None) -> None:
    if keypoints is None:
        return
    for name in episode.arms.keys() | keypoints.keys():
        points = rr.Points2D([])
        if tool := keypoints.get(name):
            colours = _BY_VISIBILITY[tool.visibility.argmax(axis=1)]
            # Rerun's whole numbers are pixels' corners, and ours their centres.
            points = rr.Points2D(tool.pixels + 0.5, colors=colours, labels=tool.names, radii=rr.Radius.ui_points(4))
        stream.log(f"images/{LEFT}/keypoints/{name}", points)


def _path(points: np.ndarray, colour: tuple[int, int, int], width: float) -> rr.LineStrips3D:
    return rr.LineStrips3D([points] if len(points) else [], colors=colour, radii=rr.Radius.ui_points(width))


def _layout(episode: Episode, cloud_root: str | None) -> views.Blueprint:
    title = f"Poses in {episode.info.pose_frame}" + ("; cloud placed roughly" if cloud_root == "poses" else "")
    spaces = [views.Spatial3DView(origin="poses", name=title)]
    if cloud_root == "camera":
        title = "Cloud in the left camera's frame" if episode.info.calibration else "Cloud, not to scale"
        spaces.append(views.Spatial3DView(origin="camera", name=title))
    side = views.Vertical(
        views.TimeSeriesView(origin="jaw_deg", name="Jaws, in degrees"),
        views.TextDocumentView(origin="notes", name="Notes"),
    )
    rows = [views.Horizontal(*spaces, side, column_shares=[2] * len(spaces) + [1])]
    if pictures := [views.Spatial2DView(origin=f"images/{name}", name=name) for name in sorted(episode.cameras)]:
        rows.insert(0, views.Horizontal(*pictures))
    return views.Blueprint(views.Vertical(*rows), views.TimePanel(timeline=_TIME))
