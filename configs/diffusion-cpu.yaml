# Diffusion Policy for a CPU, with sst-compact's images, rate, chunk and optimiser. Sized by reasoning, not tuned.
trains: policy
size: [144, 256]
rate_hz: 10
chunk_s: 1.2
codec: step-delta
model:
  kind: diffusion
  widths: [64, 128]
  observed_steps: 1
  sampler: ddim
  sampling_steps: 10
  target: sample
  vision: {stages: 3, frozen_stages: 1}
steps: 4000
batch_size: 16
optimiser: muon
lr: 1.0e-3
schedule: cosine
ema: 0.99
ema_power: 0.75
save_every: 1000
