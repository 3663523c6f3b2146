"""What to try: random programs, printed as case files."""
