"""Demonstrations: the files that hold them, and whether they fit an environment."""
