# Park et al.'s best model and their training, for a GPU. Where they are silent, YOLOv8's defaults or our choice.
trains: pose
size: [512, 640]
epochs: 30
batch_size: 32
accumulate: 4
optimiser: adamw
lr: 1.0e-3
sgd_after: 10000
sgd_lr: 1.0e-2
weight_decay: 5.0e-4
schedule: linear-epochs
clip: 10.0
ema: 0.9999
save_every: 1000
split: {hold_out: 0.3}
model: {scale: l}
loss: {keypoints: 12, confidence: 0, occlusion: 1}
augment: {mosaic: 1.0, mixup: 0.1, plain_end: 0.33}
