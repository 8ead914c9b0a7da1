"""What `plots` draws with."""
