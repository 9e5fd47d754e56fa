"""The worker: it takes runs from the queue and drives them to their end."""
