"""The logs as a simulator: an ensemble of MDN-RNNs that knows where it has no data."""
