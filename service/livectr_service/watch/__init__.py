"""What the learner and the API note for monitoring. All of it works on batches or samples, in bounded memory."""
