"""The networks: geometry backbones and the policies built on them."""
