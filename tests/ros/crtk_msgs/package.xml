<?xml version="1.0"?>
<package format="3">
  <name>crtk_msgs</name>
  <version>0.0.0</version>
  <description>The two CRTK messages that SST uses, for its tests. A lab has the real package.</description>
  <maintainer email="nobody@example.org">SST</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
