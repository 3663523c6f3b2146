"""Makes new cases of those in the seed pool."""
