"""Long runs that measure quality and speed. Run each as `python -m benchmarks.NAME`."""
