"""Inference in another process or on another machine. Only `policy` imports torch."""
