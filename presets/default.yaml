# Task: CartPole without velocities, from random play.
collect:
  source: random
