"""Pictures as a GIF or in a window."""

import io
import os
from collections.abc import Iterable

import numpy as np
from PIL import Image

from ...core.errors import UserError


def encode_gif(pictures: Iterable[np.ndarray], per_second: float, longest_side: int) -> bytes | None:
    frames = []
    for picture in pictures:
        image = Image.fromarray(picture)
        image = image.reduce(-(-max(image.size) // longest_side))
        frames.append(image.quantize(64, Image.Quantize.FASTOCTREE))
    if not frames:
        return None
    gif = io.BytesIO()
    # Browsers play any delay under 20 ms at a tenth of a second.
    delay = max(20, round(1000 / per_second))
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=delay, loop=0, optimize=False)
    return gif.getvalue()


def show_in_window(pictures: Iterable[np.ndarray], per_second: float, title: str) -> None:
    """Returns at the last picture, or when the window is closed."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import pygame

    pygame.display.init()
    try:
        if pygame.display.get_driver() in ("dummy", "offscreen"):
            raise UserError("There is no screen to open a window on. Write a file with --out FILE.gif.")
        pygame.display.set_caption(title)
        clock, window = pygame.time.Clock(), None
        for picture in pictures:
            surface = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
            surface = pygame.transform.scale_by(surface, max(1, 640 // max(picture.shape)))
            window = window or pygame.display.set_mode(surface.get_size())
            window.blit(surface, (0, 0))
            pygame.display.flip()
            if any(event.type == pygame.QUIT for event in pygame.event.get()):
                return
            clock.tick(per_second)
    finally:
        pygame.display.quit()
