# Fine-tunes every parameter of the MASt3R that --geometry names, at the paper's size, batch and learning rate.
trains: geometry
backbone: mast3r
size: [288, 512]
epochs: 10
loss: normalised
batch_size: 2
accumulate: 8  # One device stands for the paper's eight.
gradient_checkpointing: true
optimiser: adamw
lr: 1.0e-5
weight_decay: 0.05
schedule: cosine
clip: 1.0
save_every: 1000
