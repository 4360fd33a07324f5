"""The simulated world: anatomy, instruments, the renderer, synthetic stereo pairs and tasks. No torch."""
