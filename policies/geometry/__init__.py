"""Stereo backbones: a pair of images in, tokens and 3-D points out."""
