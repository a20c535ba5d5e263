"""Read text as people save it, and write text for people."""
