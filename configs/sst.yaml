# The paper's SST, on a fine-tuned MASt3R that --geometry names.
trains: policy
backbone: mast3r
size: [288, 512]
rate_hz: null
chunk_steps: 100
codec: step-delta
model:
  kind: sst
  width: 768
  layers: 12
  heads: 12
  connector: msfc
  level_width: 192
  token_channels: 320
  keypoints: true
  loss: mse
epochs: 100
batch_size: 48
optimiser: adam
lr: 1.0e-4
weight_decay: 1.0e-4
schedule: constant
clip: null
save_every: 2000
