"""Tables of runs, as people save them: the cells, what the columns mean, and which runs count."""
