# What `sst-eval table` trains and tries, at the paper's sizes. For a GPU, with --geometry naming a fine-tuned MASt3R.
demonstrations: 200
episodes: 50
seed: 1000
minutes: 120
long_minutes: 540
remark: >-
  The networks have the paper's sizes, and read frames enlarged from 256x144. Equal time favours SST, whose backbone is
  frozen and pre-trained, so read it beside the samples seen and the longer runs. Only SRT reads wrist cameras.
rows:
  - {name: sst, config: sst, tasks: &all [peg, peg-wide, knot, gallbladder]}
  - {name: act, config: act, tasks: *all}
  - {name: diffusion, config: diffusion, tasks: *all}
  - {name: srt, config: srt, tasks: [peg, peg-wide]}

  - {name: act-long, config: act, tasks: [peg], long: true}
  - {name: diffusion-long, config: diffusion, tasks: [peg], long: true}
  - {name: srt-long, config: srt, tasks: [peg], long: true}

  # Ablations of sst, which is MSFC.
  - {name: msc, config: sst, tasks: [peg-wide], model: {connector: msc}}
  - {name: lfc, config: sst, tasks: [peg-wide], model: {connector: lfc}}
  - name: untuned-mast3r
    config: sst
    tasks: [peg-wide]
    geometry: naver/MASt3R_ViTLarge_BaseDecoder_512_catmlpdpt_metric
