# Diffusion Policy as the SST paper's supplement sets it up, on both eyes of the endoscope. For a GPU.
trains: policy
size: [288, 512]
rate_hz: null
chunk_steps: 32
codec: step-delta
model:
  kind: diffusion
  widths: [512, 1024, 2048]
  observed_steps: 2
  sampler: ddim
  sampling_steps: 16
  vision: {pretrained: null, per_camera: true, crop: 0.9}
epochs: 100
batch_size: 64
optimiser: adam
lr: 1.0e-4
weight_decay: 1.0e-6
schedule: cosine
ema: 0.9999
ema_power: 0.75
clip: null
save_every: 2000
