"""What a saved result, certificate or frontier holds. `load` and `verify` both read through it."""
