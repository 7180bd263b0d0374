"""What pgdl does with each run that a study's loader returns, before any measure."""
