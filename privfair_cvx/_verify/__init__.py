"""Rechecks a saved proof. Shares no mathematics with the rest of the package."""
