"""TFX-style components, their runner, run folders, presets and the training loop."""
