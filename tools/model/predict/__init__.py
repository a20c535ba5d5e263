"""`predict`: a `job` runs the model on the `inputs`, and writes `drawings`, `crops`, a `table` and `prelabels`."""
