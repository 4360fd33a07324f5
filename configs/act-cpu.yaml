# ACT for a CPU, with sst-compact's images, rate, chunk and optimiser. Sized by reasoning, not tuned.
trains: policy
size: [144, 256]
rate_hz: 10
chunk_s: 1.2
codec: step-delta
model:
  kind: act
  width: 128
  feed_forward: 512
  heads: 4
  encoder_layers: 2
  layers: 2
  style_layers: 1
  dropout: 0.0
  vision: {stages: 3, frozen_stages: 1}
steps: 4000
batch_size: 16
optimiser: muon
lr: 1.0e-3
schedule: cosine
save_every: 1000
