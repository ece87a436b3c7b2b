"""The three training loops, and what takes their place or joins them for one method."""
