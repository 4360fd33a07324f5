# Diffusion Policy for a CPU, with sst-compact's rate, chunk and optimiser. Tuned for 20 minutes of one core.
trains: policy
size: [64, 128]
rate_hz: 10
chunk_s: 1.2
codec: step-delta
model:
  kind: diffusion
  widths: [64, 128]
  observed_steps: 1
  spatial_points: 64
  sampler: ddim
  sampling_steps: 10
  target: sample
  vision: {stages: 2, frozen_stages: 1}
steps: 4000
batch_size: 16
optimiser: muon
lr: 3.0e-3
schedule: cosine
ema: 0.99
ema_power: 0.75
save_every: 1000
