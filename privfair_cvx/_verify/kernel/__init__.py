"""All that a proved bound rests on. The manual's page on the kernel gives the order to read it."""
