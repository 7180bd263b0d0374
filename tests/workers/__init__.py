"""Two ways to spare a test the seconds that TensorFlow takes to start. conftest.py has a fixture for each."""
