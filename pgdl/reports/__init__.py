"""What a comparison leaves on disk, and what a paper needs of it."""
