# SRT for a CPU: act-cpu with wrist cameras and hybrid-relative actions. Sized by reasoning, not tuned.
trains: policy
size: [144, 256]
rate_hz: 10
chunk_s: 1.2
codec: hybrid-relative
model:
  kind: act
  width: 128
  feed_forward: 512
  heads: 4
  encoder_layers: 2
  layers: 2
  style_layers: 1
  dropout: 0.0
  proprioception: false
  wrist_cameras: true
  vision: {stages: 3, frozen_stages: 1}
steps: 4000
batch_size: 8
optimiser: muon
lr: 1.0e-3
schedule: cosine
save_every: 1000
