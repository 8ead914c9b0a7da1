"""What the verifier has proved, written out as a theorem in plain text or in LaTeX."""
