# Task: name the card dealt four steps ago. Needs the popgym extra.
env:
  id: popgym:popgym-RepeatPreviousEasy-v0
algo:
  support_penalty: 0
train:
  epochs: 3
