"""Keras models: convolutional networks, MLPs, their heads and optimisers."""

from ..core.quiet import import_quietly

import_quietly("keras")
