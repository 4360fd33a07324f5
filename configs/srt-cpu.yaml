# SRT for a CPU: a smaller act-cpu, with wrist cameras and hybrid-relative actions. Tuned for 20 minutes of one core.
trains: policy
size: [64, 128]
rate_hz: 10
chunk_s: 1.2
codec: hybrid-relative
model:
  kind: act
  width: 96
  feed_forward: 384
  heads: 4
  encoder_layers: 1
  layers: 2
  style_layers: 1
  dropout: 0.0
  proprioception: false
  wrist_cameras: true
  vision: {stages: 2, frozen_stages: 1}
steps: 4000
batch_size: 12
optimiser: muon
lr: 2.0e-3
schedule: cosine
save_every: 1000
