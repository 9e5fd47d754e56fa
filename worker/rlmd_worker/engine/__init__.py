"""The loop of prompt, reply, cell and checks."""
