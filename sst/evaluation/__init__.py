"""Running a policy in the simulator and on recordings, and scoring it."""
