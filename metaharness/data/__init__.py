"""Examples and data sets: reading them from files, downloading them, and splitting them."""
