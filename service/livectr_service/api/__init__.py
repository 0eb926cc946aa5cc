"""The HTTP API. It needs only the store, and never shares a process with learning."""
