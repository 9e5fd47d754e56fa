"""Where inputs come from. Credentials and remote reads stay here, outside the sandbox."""
