"""What `check` adds to a verdict: further calls, saved files, outputs that were not compared, and layers."""
