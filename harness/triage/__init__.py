"""From a failing case to an entry, and from an entry to its outcome on replay."""
