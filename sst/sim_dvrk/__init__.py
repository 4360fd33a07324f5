"""A simulated dVRK on any transport. `node` has the robot; `stepped` runs it on a fake clock, and `live` over ROS."""
