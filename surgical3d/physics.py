"""MuJoCo models, at true scale: two-jawed PSMs on position servos, and the settings that make friction hold."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from robot.frames import xyz_xyzw_from_pose
from robot.kinematics import INSERTION, JOINT_NAMES, LAST_LINK_FROM_TOOL, LINKS_AT_ZERO
from surgical3d.instruments import JAW_LENGTH, JAW_SIDES, SHAFT_RADIUS

STEP_S = 0.001
# For each joint: stiffness, the most force or torque, and the motor's inertia. About 1 N/mm and 4 N at the tool.
_SERVOS = ((10, 0.4, 4e-3), (10, 0.4, 4e-3), (1000, 4, 0.4), (0.3, 0.05, 1e-4), (0.3, 0.05, 1e-4), (0.3, 0.05, 1e-4))
_JAW_SERVO = (0.05, 0.01, 2e-5)
_JAW_LAG_S = 0.03


def numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value:.9g}" for value in values)


def _placed(pose: np.ndarray) -> str:
    values = xyz_xyzw_from_pose(pose)
    return f'pos="{numbers(values[:3])}" quat="{numbers(np.roll(values[3:], 1))}"'


def _servo(joint: str, stiffness: float, most: float, lag_s: float, gear: int = 1) -> str:
    return (
        f'<position name="{joint}" joint="{joint}" gear="{gear}" kp="{stiffness}" kv="{stiffness * lag_s}" '
        f'forcerange="{-most} {most}"/>'
    )


def psm_xml(name: str, world_from_base: np.ndarray, lag_s: float) -> str:
    """An arm with six joints, then two jaws that mirror each other, and seven servos: the last sets the opening."""
    weight = '<inertial pos="0 0 0" mass="0.002" diaginertia="1e-7 1e-7 1e-7"/>'
    shapes = {
        "roll": f'<geom class="tool" type="capsule" size="{SHAFT_RADIUS}" fromto="0 0 -0.05 0 0 -0.003"/>',
        "wrist_pitch": '<geom class="tool" type="capsule" size="0.0025" fromto="0.002 0 0 0.008 0 0"/>',
    }
    jaws = "".join(
        f"""<body name="{name}/jaw{side}" gravcomp="1">{weight}
              <joint name="{name}/jaw{side}" axis="{-side} 0 0" armature="{_JAW_SERVO[2]}" range="0 0.7"/>
              <geom name="{name}/jaw{side}" class="tool" type="box" size="0.0012 0.0006 {JAW_LENGTH / 2}"
                    pos="0 {side * 0.0006} {JAW_LENGTH / 2}"/>
            </body>"""
        for side in JAW_SIDES
    )
    chain = f'<body name="{name}/tool" {_placed(LAST_LINK_FROM_TOOL)}>{jaws}</body>'
    for index, joint in reversed(list(enumerate(JOINT_NAMES))):
        kind = "slide" if index == INSERTION else "hinge"
        chain = f"""<body name="{name}/{joint}" {_placed(LINKS_AT_ZERO[index])} gravcomp="1">{weight}
              <joint name="{name}/{joint}" type="{kind}" armature="{_SERVOS[index][2]}"/>{shapes.get(joint, "")}{chain}
            </body>"""
    servos = [_servo(f"{name}/{joint}", *servo[:2], lag_s) for joint, servo in zip(JOINT_NAMES, _SERVOS, strict=True)]
    overlapping = combinations(("wrist_pitch", "jaw1", "jaw-1"), 2)
    return f"""
        <worldbody><body {_placed(world_from_base)}>{chain}</body></worldbody>
        <equality><joint joint1="{name}/jaw1" joint2="{name}/jaw-1"/></equality>
        <contact>{"".join(f'<exclude body1="{name}/{a}" body2="{name}/{b}"/>' for a, b in overlapping)}</contact>
        <actuator>{"".join(servos)}{_servo(f"{name}/jaw1", *_JAW_SERVO[:2], _JAW_LAG_S, gear=2)}</actuator>"""


def world_xml(parts: Iterable[str]) -> str:
    stiff = f'solref="{2 * STEP_S} 1" solimp="0.99 0.999 0.0001"'
    return f"""
    <mujoco>
      <compiler angle="radian"/>
      <option timestep="{STEP_S}" integrator="discrete" cone="elliptic" impratio="10" noslip_iterations="3">
        <flag primalnoslip="enable" autoreset="disable"/>
      </option>
      <default>
        <geom condim="4" friction="0.8 0.001 0.0001" {stiff}/>
        <equality {stiff}/>
        <joint solreflimit="{2 * STEP_S} 1" solimplimit="0.99 0.999 0.0001"/>
        <default class="tool"><geom mass="0"/></default>
      </default>
      {"".join(parts)}
    </mujoco>"""
