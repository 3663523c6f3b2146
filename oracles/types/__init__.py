"""The records that workers and the controlling process share. Nothing here imports torch."""
