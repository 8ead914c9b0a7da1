"""Joint distributions, and what a channel makes of them."""
