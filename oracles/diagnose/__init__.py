"""What explains a failure: reproducers, graphs, passes and recorded values."""
