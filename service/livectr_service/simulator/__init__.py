"""Simulated ad traffic whose true click probabilities are known, for the demo, tests and benchmarks."""
