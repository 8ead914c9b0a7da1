"""A model for other programs: source for a device, a table for the server, and test vectors."""
