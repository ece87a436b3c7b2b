"""MuJoCo scenes with a camera."""
