"""Finding the commit of the index at which a fresh resolution first makes a command fail."""
