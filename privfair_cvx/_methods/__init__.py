"""The ways to find a channel, one module each."""
