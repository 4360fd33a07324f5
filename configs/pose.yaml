# The shipped keypoint model: size n without its stride-8 head, and with our refiner and dense losses.
# The length suits fine-tuning on a CPU; docs/keypoints.md has the shipped weights' command.
trains: pose
size: [288, 512]
steps: 6000
batch_size: 8
optimiser: muon
lr: 4.0e-3
weight_decay: 0.03
schedule: linear
clip: 10.0
save_every: 1000
split: {hold_out: 0.02}
model: {scale: n, strides: [16, 32], keypoint_width: 96, rounds: 3}
loss: {keypoints: 12, confidence: 0, occlusion: 1, distance: 12, refined: 0.25, occluded: 2, heat: 4, parts: 4}
augment: {mosaic: 0.15, mixup: 0.0, scale: 0.4, upend: 0.25, hsv: [0.015, 0.4, 0.3]}
