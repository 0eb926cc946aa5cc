"""Labels raw impressions by joining them with their clicks, in event time."""
