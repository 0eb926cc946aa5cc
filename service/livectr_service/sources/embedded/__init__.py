"""The log that needs no broker: a SQLite file that API workers append to and the learner reads."""
