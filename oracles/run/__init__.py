"""One path, from conversion to verdict."""
