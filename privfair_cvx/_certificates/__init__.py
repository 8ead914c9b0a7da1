"""Stationarity gaps and the global bound."""
