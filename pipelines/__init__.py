"""TFX-style components, their runner, run folders, presets and models."""
