"""The stages, one to a file and a folder to a family. registry.py lists them."""
