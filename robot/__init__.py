"""What every part of SST speaks: frames, cameras, observations, actions, episodes and the control loop. No torch."""
