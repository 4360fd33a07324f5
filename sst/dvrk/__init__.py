"""Deploying on a dVRK, and recording from one. Nothing here imports torch or the simulator."""
