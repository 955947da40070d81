"""What ships on the robot."""
