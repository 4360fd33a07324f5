# The compact stereo model, from scratch unless --geometry names one to start from.
trains: geometry
backbone: compact
size: [288, 512]
steps: 15000
batch_size: 4
optimiser: muon
lr: 3.0e-3
weight_decay: 0.03
schedule: linear
clip: 1.0
save_every: 1000
