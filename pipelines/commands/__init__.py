"""What the functions of `miai` do, a file for one or two."""
