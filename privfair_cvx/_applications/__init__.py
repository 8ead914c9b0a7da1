"""What is built on Problem: the encoder, audits, frontiers, files and reports."""
