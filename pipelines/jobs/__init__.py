"""What differs between kinds of task: their Jobs, and the Trainers that presets name."""
