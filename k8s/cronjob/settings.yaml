# Without this, the root grows with every run.
retention:
  runs: 10
