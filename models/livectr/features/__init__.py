"""The one path from JSON bytes to hashed features. `encoder.Encoder` is its front."""
