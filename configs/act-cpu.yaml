# ACT for a CPU, with sst-compact's rate, chunk and optimiser. Tuned for 20 minutes of one core.
trains: policy
size: [64, 128]
rate_hz: 10
chunk_s: 1.2
codec: step-delta
model:
  kind: act
  width: 128
  feed_forward: 256
  heads: 4
  encoder_layers: 2
  layers: 2
  style_layers: 1
  dropout: 0.0
  vision: {stages: 2, frozen_stages: 1}
steps: 4000
batch_size: 8
optimiser: muon
lr: 2.0e-3
schedule: cosine
save_every: 1000
