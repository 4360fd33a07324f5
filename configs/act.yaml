# ACT as the SST paper's supplement sets it up, on both eyes of the endoscope. For a GPU.
trains: policy
size: [288, 512]
rate_hz: null
chunk_steps: 100
codec: step-delta
model:
  kind: act
  encoder_layers: 4
  layers: 7
epochs: 100
batch_size: 8
optimiser: adam
lr: 1.0e-5
weight_decay: 1.0e-4
schedule: constant
clip: null
save_every: 2000
