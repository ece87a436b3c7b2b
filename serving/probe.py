"""Asks a SavedModel questions whose answers are known. The InfraValidator runs this in a fresh process."""

import sys
from pathlib import Path

import numpy as np

from ..core.errors import MiaiError
from ..core.files import read_arrays
from ..core.records import take, under_prefix
from .model import Model

QUESTION, ANSWER = "question/", "answer/"
ROWS = 7


def check_answers(model: Path, probe: Path) -> None:
    loaded, arrays = Model(model), read_arrays(probe)
    for rows in (slice(1), slice(ROWS)):
        outputs = loaded.predict(take(under_prefix(QUESTION, arrays), rows))
        for name, expected in take(under_prefix(ANSWER, arrays), rows).items():
            tolerance = 1e-3 * (1 + np.abs(expected).max()) if expected.dtype.kind == "f" else 0
            found = outputs[name]
            if found.shape != expected.shape or not np.allclose(found, expected, rtol=0, atol=tolerance):
                raise MiaiError(f"The export's {name} is {found.tolist()}, the policy's {expected.tolist()}.")


if __name__ == "__main__":
    try:
        check_answers(Path(sys.argv[1]), Path(sys.argv[2]))
    except MiaiError as error:
        sys.exit(str(error))
