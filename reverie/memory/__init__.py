"""From history to state: the MDN-RNN world model, a stack of steps, or no memory at all."""
