"""Memory: mining guidelines from ended runs, and finding what a later run should be told."""
