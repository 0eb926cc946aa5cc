"""Snapshots of a model: what they hold, their files, the folder of them, and following that folder."""
