"""What all of the generator stands on: its options, its source of decisions, and the sandbox."""
