"""The local methods, one module each, with restarts and stationarity."""
