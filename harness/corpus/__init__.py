"""The corpus: one folder for each distinct finding."""
