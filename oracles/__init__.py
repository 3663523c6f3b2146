"""What happened: runs a case on a path and judges it. Needs only torch and the standard library."""
