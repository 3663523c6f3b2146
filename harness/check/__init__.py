"""Checking users' own models."""
