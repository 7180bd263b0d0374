"""Speed, memory and calibration, each measured as a ratio within one run. `make bench` runs them."""
