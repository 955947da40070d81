<?xml version="1.0"?>
<package format="3">
  <name>siamedge_ros</name>
  <version>0.1.0</version>
  <description>Follows targets through a camera's images. Install siamedge itself with pip.</description>
  <!-- ROS requires an address. Put yours here if you release a copy. -->
  <maintainer email="siamedge@example.invalid">siamedge</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>launch_xml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend version_gte="4.0.0">vision_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
