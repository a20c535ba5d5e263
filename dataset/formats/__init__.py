"""One module for each format. `find` lists the files that it would read, and `read` gives a Reading."""
