"""The seed pool: small programs that together reach all the signal that has been seen."""
