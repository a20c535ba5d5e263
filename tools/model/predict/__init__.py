"""`predict`: a `job` finds the `inputs`, runs the model on them, and writes `drawings` and `prelabels`."""
