"""The da Vinci Research Kit, over ROS 2 or ROS 1."""
