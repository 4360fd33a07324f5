# The compact stereo model, from scratch unless --geometry names one to start from.
trains: geometry
backbone: compact
size: [144, 256]
steps: 8000
batch_size: 4
optimiser: adamw
lr: 2.0e-3
schedule: cosine
clip: 1.0
