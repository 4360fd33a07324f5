# SST on the compact backbone, with 3-D landmarks: small enough to train and run on a CPU.
trains: policy
backbone: compact
size: [144, 256]
rate_hz: 10
chunk_s: 1.2
codec: step-delta
model:
  kind: sst
  width: 128
  layers: 2
  heads: 4
  connector: msfc
  level_width: 24
  landmarks: 16
  landmark_looks: 4
  token_dropout: 0.75
  keypoints: true
  loss: l1
steps: 4000
batch_size: 16
optimiser: muon
lr: 3.0e-3
schedule: cosine
save_every: 1000
