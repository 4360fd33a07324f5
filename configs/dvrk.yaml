# A dVRK rig, for `sst-deploy --robot dvrk --rig FILE` and `sst-data record --rig FILE`.
# These are the defaults: your file needs only what differs. Units are metres, radians and seconds.
ros: auto  # ros2, ros1, or auto, which prefers ROS 2.
arms: [PSM1, PSM2]  # All are watched and recorded. Only the policy's are commanded.
enable: pedal  # Or keyboard.
max_duration_s: 60  # Of a rollout, from its first enable.

topics:
  namespace: ""  # What comes before /PSM1, such as /dvrk.
  left: /stereo/left/image_raw
  right: /stereo/right/image_raw
  endoscope: /ECM/measured_cp  # null for a fixed camera.
  teleoperation: /console/teleop/enabled  # null only if nothing can teleoperate the arms.
  enable_pedal: /console/clutch  # Held down to move. A head sensor can set operator_present, so that is no default.
  camera_pedal: /console/camera  # null if there is none.
  wrist_psm1: null  # Wrist cameras, for SRT. Those named are recorded, and watched as the eyes are.
  wrist_psm2: null
  wrist_psm3: null

camera:
  encoding: raw  # Or compressed, with topics such as /stereo/left/image_raw/compressed.
  delay_s: 0  # From the light reaching the endoscope to the image's stamp.
  skew_s: 0.04  # The most that the stamps of a stereo pair may differ.
  frame: dvrk  # The axes of the poses, for the jog: dvrk is x left and y up, opencv x right and y down. z is away.

timeouts:
  connect_s: 10  # Each of preflight's waits.
  pose_s: 0.1  # Without a new pose or joint state.
  image_s: 0.3  # The age of the newest stereo pair.
  frozen_s: 0.5  # Of one picture being repeated.
  policy_s: 0.6  # Without an answer, beyond one tick.
  loop_s: 0.2  # Without a new goal, after the last was due.
  servo_s: 0.1  # Between two ticks of the servo.
  keyboard_s: 5  # How long `go`, or Enter after it, enables.

limits:  # Where the policy has a limit too, the tighter applies.
  step_m: 0.01  # Between two goals of the control loop.
  speed_m_s: 0.05
  turn_speed_rad_s: 1.5
  jaw_speed_rad_s: 8
  acceleration_m_s2: 0.5
  turn_acceleration_rad_s2: 15
  jaw_range_rad: [-0.698, 1.39]  # A negative goal grips. An Si stops at -0.349.
  workspace_m: 0.08  # Each way along each axis, from the confirmed start pose.
  # Yaw, pitch, insertion, roll, wrist pitch and wrist yaw, of a Classic PSM with a Large Needle Driver.
  joint_min: [-1.588, -0.925025, 0, -4.53786, -1.39626, -1.39626]
  joint_max: [1.588, 0.925025, 0.24, 4.53786, 1.39626, 1.39626]
  joint_margin_rad: 0.05
  joint_margin_m: 0.005
  tracking_m: 0.01  # Between the measured pose and the command.
  tracking_rad: 0.35
  endoscope_m: 0.002  # From its pose at the confirmed start.
  endoscope_rad: 0.02

keypoints:  # For a policy that returns them.
  enabled: true
  slow_after_s: 0.3  # Of a moving tool's tip being outside the view, lost or stale.
  hold_after_s: 1
  slow_scale: 0.3  # The share of the speed limits that is left in between.
  stale_after_s: 0.8  # The age of the newest keypoints' image.
  max_occluded_s: null  # How long a tip may stay behind tissue. null is any time.
