<?xml version="1.0"?>
<package format="3">
  <name>vision_msgs</name>
  <version>4.0.0</version>
  <description>A few types with the layout of vision_msgs, for siamedge's tests.</description>
  <maintainer email="siamedge@example.invalid">siamedge</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
