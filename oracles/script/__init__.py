"""Turns a plain script, such as a bug report, into case files."""
