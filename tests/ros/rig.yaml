# Time-outs for a busy machine, in an order that lets each fault show as itself.
max_duration_s: 600.0
timeouts: {connect_s: 60.0, pose_s: 0.4, image_s: 0.5, frozen_s: 0.6, policy_s: 2.0, loop_s: 2.0, servo_s: 2.0}
limits: {tracking_m: 0.018}
