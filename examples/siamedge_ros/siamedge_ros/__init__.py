"""The siamedge tracker as a ROS 2 node."""
