"""The learner process: recover, then read, learn and publish until told to stop."""
