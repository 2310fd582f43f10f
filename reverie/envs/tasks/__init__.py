"""Built-in tasks. Importing `reverie` registers each with Gymnasium as `reverie/NAME`."""
