"""One file an algorithm, beside what they share: compiled steps, policies, losses and replay."""

from ..core.quiet import import_quietly

import_quietly("keras")
