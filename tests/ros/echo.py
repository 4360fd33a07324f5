"""A peer that sends every kind of message back. In ROS 2 it also has a best-effort camera."""

import select
import sys
from contextlib import closing

from robot.dvrk import messages as m
from robot.dvrk.transport import Kind, open_transport

SAMPLES = [
    m.Empty(),
    m.Bool(True),
    m.String("pinça"),
    m.StringStamped("enable", stamp=1700000000.25),
    m.OperatingState("FAULT", True, False),
    m.Joy((m.CLICKED,), stamp=2.5),
    m.JointState((-0.35, 1), ("jaw", "other"), stamp=3.0),
    m.PoseStamped((0.1, 0.2, 0.3, 0, 0.6, 0, 0.8), stamp=4.0, frame_id="ECM"),
    m.Image(720, 1280, "rgb8", 3840, bytes(range(256)) * 10800, stamp=5.0),
    m.CompressedImage("jpeg", b"\xff\xd8\x00", stamp=6.0),
]


def main():
    ros = sys.argv[1]
    with closing(open_transport("echo", ros)) as transport:
        for kind in map(type, SAMPLES):
            back = transport.publisher(f"/back/{kind.__name__}", kind, Kind.STREAM)
            transport.subscribe(f"/out/{kind.__name__}", kind, Kind.COMMAND, back.publish)
        if ros == "ros2":
            from rclpy.qos import qos_profile_sensor_data

            lossy = transport._node.create_publisher(m.ros_class(m.Bool), "/best_effort", qos_profile_sensor_data)
            while not select.select([sys.stdin], [], [], 0.05)[0]:
                lossy.publish(lossy.msg_type(data=True))
        sys.stdin.read()
