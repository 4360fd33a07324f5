"""Disparity from two point maps, without calibration.

The right view's points and its pixel grid determine the right camera's projection. Sending the left view's points
through it gives the column at which each appears in the right image.
"""

import math

import torch
from torch import Tensor

from policies.geometry.mast3r.heads import PointMap

_SAMPLES = 16384  # About this many pixels fit the projection's 11 unknowns.
_ROUNDS = 8
_RIDGE = 1e-10
_TINY = 1e-12


def disparity_from_points(left_points: Tensor, right: PointMap) -> Tensor:
    """(B, H, W) on the left grid: the left column minus the right one, and at most the image's width."""
    _, height, width, _ = left_points.shape
    rows, columns = (torch.arange(n, dtype=torch.float64, device=left_points.device) for n in (height, width))
    pixels = torch.stack(torch.meshgrid(columns - width / 2, rows - height / 2, indexing="xy"), -1) / width
    step = max(1, math.isqrt(height * width // _SAMPLES))

    def thinned(grid: Tensor) -> Tensor:
        return grid[::step, ::step].flatten(0, 1).double()

    disparities = []
    for points, right_points, confidence in zip(left_points, right.points, right.confidence, strict=True):
        projection = _fit_projection(thinned(right_points), thinned(pixels), thinned(confidence))
        disparities.append(pixels[..., 0] - _project(points.double(), projection)[..., 0])
    return (torch.stack(disparities).clamp(-1, 1) * width).to(left_points.dtype)


def _project(points: Tensor, projection: Tensor) -> Tensor:
    image = points @ projection[:, :3].T + projection[:, 3]
    return image[..., :2] / image[..., 2:].clamp(min=_TINY)


def _fit_projection(points: Tensor, pixels: Tensor, confidence: Tensor) -> Tensor:
    """The 3x4 matrix that takes (N, 3) points to (N, 2) pixels, reweighted so that stray points lose their say."""
    weights = prior = confidence * _cauchy((points - points.median(0).values).norm(dim=-1))
    for _ in range(_ROUNDS):
        projection = _solve(points, pixels, weights / weights.sum())
        weights = prior * _cauchy((_project(points, projection) - pixels).norm(dim=-1))
    return projection


def _cauchy(distances: Tensor) -> Tensor:
    return 1 / (1 + (distances / (2 * distances.median() + _TINY)) ** 2)


def _solve(points: Tensor, pixels: Tensor, weights: Tensor) -> Tensor:
    """The direct linear transform, with the depth of the points' centroid fixed at 1.

    On flat tissue the usual unit-norm constraint picks a matrix that sends the whole plane to 0/0. This one cannot,
    and the ridge settles what a plane leaves open.
    """
    centre = weights @ points
    scale = (weights @ (points - centre).square().sum(-1)).sqrt() + _TINY
    x = (points - centre) / scale
    eye = torch.eye(11, dtype=x.dtype, device=x.device)
    homogeneous = torch.cat([x, torch.ones_like(x[:, :1])], -1)
    numerators = (eye[:2, :2, None] * homogeneous[:, None, None]).flatten(-2)
    design = torch.cat([numerators, -pixels[..., None] * x[:, None]], -1)  # (N, 2, 11)
    weighted = (design * weights[:, None, None]).flatten(0, 1).T
    solution = torch.linalg.solve(weighted @ design.flatten(0, 1) + _RIDGE * eye, weighted @ pixels.flatten())
    projection = torch.cat([solution, solution.new_ones(1)]).view(3, 4)
    linear = projection[:, :3] / scale
    return torch.cat([linear, (projection[:, 3] - linear @ centre)[:, None]], -1)
