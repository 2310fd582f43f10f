# Recipe: ReBRAC, for continuous actions, from cautious to bold.
algo:
  name: rebrac
  bc_weight:
  - 0.4
  - 0.04
  - 0.004
train:
  updates_per_epoch: 1500
  seeds: 1
  scouts: 1
