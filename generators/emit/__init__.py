"""Writes operands, calls and statements into a program."""
