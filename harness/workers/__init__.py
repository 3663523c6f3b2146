"""Worker processes, seen from the controlling process."""
