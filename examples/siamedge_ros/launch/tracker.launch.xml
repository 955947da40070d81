<launch>
  <arg name="image" default="image" description="The camera's topic, without /compressed"/>
  <arg name="compressed" default="false" description="Subscribe to the topic's /compressed"/>
  <arg name="reliable" default="false" description="Reliable delivery of images, if the camera offers it"/>
  <arg name="model" default="" description="A model folder; empty for the bundled model"/>
  <arg name="backend" default="auto" description="A backend's name; auto for the fastest present"/>
  <arg name="threads" default="1" description="CPU threads for the network"/>
  <arg name="settings" default="" description="The tracker's settings, as name=value with spaces between"/>
  <arg name="max_targets" default="8" description="The most targets at one time"/>

  <node pkg="siamedge_ros" exec="tracker" name="siamedge" output="screen">
    <remap from="image" to="$(var image)"/>
    <param name="compressed" value="$(var compressed)"/>
    <param name="reliable" value="$(var reliable)"/>
    <param name="model" value="$(var model)" type="str"/>
    <param name="backend" value="$(var backend)" type="str"/>
    <param name="threads" value="$(var threads)"/>
    <param name="settings" value="$(var settings)" type="str"/>
    <param name="max_targets" value="$(var max_targets)"/>
  </node>
</launch>
