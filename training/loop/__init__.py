"""The training loop: its steps, its pace through the schedule, and its evaluations."""
