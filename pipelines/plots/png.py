"""A Matplotlib figure as a PNG file."""

import io

from matplotlib.figure import Figure


def as_png(figure: Figure, dpi: int = 100) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=dpi)
    return file.getvalue()
