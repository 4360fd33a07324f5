<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS with room for stereo video. It still uses the network. docs/ros.md says where to set it. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>network</transport_id>
      <type>UDPv4</type>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>shared_memory</transport_id>
      <type>SHM</type>
      <!-- The default, half a megabyte, is less than one image. -->
      <segment_size>33554432</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="sst" is_default_profile="true">
    <rtps>
      <useBuiltinTransports>false</useBuiltinTransports>
      <userTransports>
        <transport_id>network</transport_id>
        <transport_id>shared_memory</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
