# SRT as the SST paper's supplement sets it up: ACT with wrist cameras and hybrid-relative actions. For a GPU.
trains: policy
size: [288, 512]
rate_hz: null
chunk_steps: 100
codec: hybrid-relative
model:
  kind: act
  encoder_layers: 4
  layers: 7
  proprioception: false
  wrist_cameras: true
  vision: {per_camera: true, crop: 0.95, turn_deg: 5, jitter: 0.3}
epochs: 100
batch_size: 8
optimiser: adam
lr: 1.0e-5
weight_decay: 1.0e-4
schedule: constant
clip: null
save_every: 2000
