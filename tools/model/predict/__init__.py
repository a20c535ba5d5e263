"""`shardline predict`: find the `inputs`, run the model on `images` and `videos`, write `drawings` and `prelabels`."""
