# What `sst-eval table` trains and tries, at sizes for a CPU. A row's other keys are settings of `sst-train policy`.
demonstrations: 200
episodes: 50
seed: 1000
minutes: 20
long_minutes: 90
one_core: true
remark: >-
  Equal time favours SST, whose backbone is frozen and was pre-trained on this renderer, so read it beside the samples
  seen and the longer runs. Only SRT reads wrist cameras.
rows:
  - {name: sst-compact, config: sst-compact, tasks: [peg, peg-wide]}
  # These demonstrations are twice as long, and caching every frame would take most of the time.
  - {name: sst-compact, config: sst-compact, tasks: [knot, gallbladder], sample_every: 2}
  - {name: act, config: act-cpu, tasks: &all [peg, peg-wide, knot, gallbladder]}
  - {name: diffusion, config: diffusion-cpu, tasks: *all}
  - {name: srt, config: srt-cpu, tasks: [peg, peg-wide]}

  - {name: act-long, config: act-cpu, tasks: [peg], long: true}
  - {name: diffusion-long, config: diffusion-cpu, tasks: [peg], long: true}
  - {name: srt-long, config: srt-cpu, tasks: [peg], long: true}

  # Ablations of sst-compact, which is MSFC with landmarks. They take equal steps, so that none loses by being slower.
  - &ablation {name: landmarks, config: sst-compact, tasks: [peg-wide], steps: 4000}
  - {<<: *ablation, name: msfc-no-landmarks, model: {connector: msfc, landmarks: 0, token_dropout: 0}}
  - {<<: *ablation, name: msc-no-landmarks, model: {connector: msc, landmarks: 0, token_dropout: 0}}
  - {<<: *ablation, name: lfc-no-landmarks, model: {connector: lfc, landmarks: 0, token_dropout: 0}}
  - {<<: *ablation, name: untrained-backbone, untrained_backbone: true}
  - {<<: *ablation, name: no-keypoints, model: {keypoints: false}}
