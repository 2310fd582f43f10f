"""A policy as one ONNX file, which runs without Reverie or torch."""
