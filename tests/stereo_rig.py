"""A distorted, unrectified endoscope that looks at a textured plane, with exact answers."""

import cv2
import numpy as np

from robot.camera import Camera, StereoCalibration
from robot.frames import invert, make_pose, rotation_from_vector, transform_points

PLANE = np.array([1.5, -1.0, 14.0])  # Its points p, in the left camera's frame, have PLANE @ p = 1: about 70 mm away.


def make_rig(seed=0, size=(270, 480)):
    random = np.random.default_rng(seed)

    def camera():
        fx, fy = 430 * random.uniform(0.95, 1.05, 2)
        x, y = random.uniform((225, 120), (255, 150))
        distortion = np.array([-0.25, 0.12, 0, 0, 0]) + random.uniform(-1, 1, 5) * (0.05, 0.02, 0.003, 0.003, 0)
        return Camera(np.array([[fx, 0, x], [0, fy, y], [0, 0, 1]]), distortion)

    translation = np.array([-0.005, 0, 0]) + random.uniform(-0.0004, 0.0004, 3)
    pose = make_pose(translation, rotation_from_vector(random.uniform(-0.03, 0.03, 3)))
    return StereoCalibration((270, 480), camera(), camera(), pose).resized(size)


def pixel_grid(size):
    return np.indices(size)[::-1].reshape(2, -1).T.astype(float)


def plane_points(camera, size, left_from_camera):
    """What each pixel sees, in the left camera's frame."""
    origin, rays = left_from_camera[:3, 3], camera.rays(pixel_grid(size)) @ left_from_camera[:3, :3].T
    return origin + rays * ((1 - PLANE @ origin) / (rays @ PLANE))[:, None]


def texture(points):
    x, y = points[..., 0], points[..., 1]
    return 127.5 + 120 * np.sin(np.stack([500 * x, 500 * y, 300 * (x + y)], -1))


def render(rig):
    eyes = ((rig.left, np.eye(4)), (rig.right, invert(rig.right_from_left)))
    return [
        texture(plane_points(eye, rig.size, pose)).round().astype(np.uint8).reshape(*rig.size, 3) for eye, pose in eyes
    ]


def true_answers(rig):
    """The depth and disparity of each left input pixel."""
    points = plane_points(rig.left, rig.size, np.eye(4))
    right = transform_points(rig.right_from_left, points)
    pixels, _ = cv2.projectPoints(right, np.zeros(3), np.zeros(3), rig.right.matrix, rig.right.distortion)
    disparity = pixel_grid(rig.size)[:, 0] - pixels.reshape(-1, 2)[:, 0]
    return points[:, 2].reshape(rig.size), disparity.reshape(rig.size)


def view_disparity(pixel_to_point, size):
    """The disparity that puts each pixel of a view on the plane."""
    a, b, c, d = np.append(PLANE, -1) @ np.asarray(pixel_to_point, float)
    return (-(pixel_grid(size) @ (a, b) + d) / c).reshape(size)


def mottled_pair(seed=0, size=(192, 256), disparity=(8, 14), shift=0.0, roll=0.0, scale=0.0):
    """Tissue-like blotches whose disparity runs from top to bottom, and which the right eye shows `shift` px lower."""
    height, width = size
    noise = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal((2 * height, 3 * width), np.float32), None, 2)
    scene = (120 + 200 * noise).clip(20, 255)[..., None] * np.array([1.0, 0.6, 0.5], np.float32)
    y, x = np.indices(size, np.float32)
    row = (y - (height - 1) / 2 - shift - roll * (x - (width - 1) / 2)) / (1 + scale) + (height - 1) / 2
    column = x + disparity[0] + (disparity[1] - disparity[0]) * row / (height - 1)
    eyes = np.float32(((x, y), (column, row)))
    return tuple(cv2.remap(scene, u + width, v + height // 2, cv2.INTER_LINEAR).astype(np.uint8) for u, v in eyes)
