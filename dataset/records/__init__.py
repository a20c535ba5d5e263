"""Write a data set as sharded TFRecords."""
