"""The livectr service: sources, the learner loop, the snapshot store, the HTTP API and the command line."""
