"""From the keypoint model's detections to each arm's instrument in space, over time."""
