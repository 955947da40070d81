# The types of vision_msgs 4 that the node uses. DDS matches types by their names and fields alone.
cmake_minimum_required(VERSION 3.20)
project(vision_msgs)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)

function(define name)
  list(JOIN ARGN "\n" fields)
  file(WRITE "${CMAKE_BINARY_DIR}/msg/${name}.msg" "${fields}\n")
  set(messages ${messages} "${CMAKE_BINARY_DIR}:msg/${name}.msg" PARENT_SCOPE)
endfunction()

define(Point2D "float64 x" "float64 y")
define(Pose2D "Point2D position" "float64 theta")
define(BoundingBox2D "Pose2D center" "float64 size_x" "float64 size_y")
define(ObjectHypothesis "string class_id" "float64 score")
define(ObjectHypothesisWithPose "ObjectHypothesis hypothesis" "geometry_msgs/PoseWithCovariance pose")
define(Detection2D "std_msgs/Header header" "ObjectHypothesisWithPose[] results" "BoundingBox2D bbox" "string id")
define(Detection2DArray "std_msgs/Header header" "Detection2D[] detections")

rosidl_generate_interfaces(vision_msgs ${messages} DEPENDENCIES geometry_msgs std_msgs)
ament_package()
