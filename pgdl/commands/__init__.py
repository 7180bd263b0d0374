"""One module per verb of the pgdl command."""
