"""Code that runs in the fork server or in a sandbox. It imports nothing of the worker."""
