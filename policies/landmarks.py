"""3-D landmarks: learned heat maps, each of which averages the point map into one point."""

from torch import Tensor, nn

LANDMARK_SCALE = 0.01  # Ten millimetres, or their like in uncalibrated space, are one unit to the decoder.


class Landmarks(nn.Module):
    def __init__(self, detail_width: int, count: int, hidden: int = 32) -> None:
        super().__init__()
        # A bias on the scores would cancel in the softmax.
        self.scores = nn.Sequential(nn.Linear(detail_width, hidden), nn.ReLU(), nn.Linear(hidden, count, bias=False))

    def forward(self, detail: Tensor, points: Tensor) -> Tensor:
        """(B, h, w, C) appearance and (B, h, w, 3) points, to (B, count, 3) landmarks about their own mean."""
        heat = self.scores(detail.flatten(1, 2).float()).transpose(1, 2).float().softmax(-1)
        landmarks = heat @ points.flatten(1, 2).float()
        return (landmarks - landmarks.mean(1, keepdim=True)) / LANDMARK_SCALE
