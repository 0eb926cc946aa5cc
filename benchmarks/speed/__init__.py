"""livectr beside its peers, on simulated Criteo-shaped events. Run `python -m benchmarks.speed`."""
