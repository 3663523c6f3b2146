"""Where two runs differ, and whether the program itself allows that."""
