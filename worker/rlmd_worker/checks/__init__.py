"""The checks that accept a submission or send it back."""
