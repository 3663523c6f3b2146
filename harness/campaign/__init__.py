"""A fuzzing campaign: tasks that any worker can run, and the one loop that hands them out."""
