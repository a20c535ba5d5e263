"""PyTorch's libraries, each with a recipe of its own. They run in the peers' environment, which has no Shardline."""
