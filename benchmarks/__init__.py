"""Speed, calibration and robustness studies. Each runs as ``python -m benchmarks.NAME``."""
