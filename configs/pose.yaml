# The shipped keypoint model: size n without its stride-8 head, and with our refiner and dense losses.
# The working size and the length are what two CPU cores can afford. On a GPU, raise both.
trains: pose
size: [160, 288]
steps: 5000
batch_size: 16
optimiser: muon
lr: 4.0e-3
weight_decay: 0.03
schedule: linear
clip: 10.0
save_every: 500
split: {hold_out: 0.02}
model: {scale: n, strides: [16, 32], keypoint_width: 96, rounds: 3}
loss: {keypoints: 12, confidence: 0, occlusion: 1, distance: 12, refined: 0.25, occluded: 2, heat: 4, parts: 4}
augment: {mosaic: 0.15, mixup: 0.0, scale: 0.3, upend: 0.25, hsv: [0.015, 0.4, 0.3]}
