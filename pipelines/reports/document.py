"""A page that needs no other file. All that is put in it stays text."""

import base64
import html
import re
from collections.abc import Iterable, Sequence

STYLE = """
body { max-width: 1000px; margin: 0 auto; padding: 16px; color: #24211c; background: #fff; }
body { font: 15px/1.45 system-ui, sans-serif; }
h2 { margin-top: 40px; border-bottom: 1px solid #d9d4c8; }
h3 { margin-bottom: 6px; font-size: 16px; }
p { color: #6b665c; }
img { display: block; width: 100%; margin: 16px 0; }
div { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 20px 4px 0; border-bottom: 1px solid #eee; text-align: left; }
"""


class Document:
    def __init__(self, title: str) -> None:
        self.pictures: dict[str, bytes] = {}
        self._parts = [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">',
            f"{_element('title', title)}<style>{STYLE}</style>{_element('h1', title)}",
        ]

    def add(self, tag: str, text: str) -> None:
        self._parts.append(_element(tag, text))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        lines = [(_element("th", cell) for cell in header), *([_element("td", cell) for cell in row] for row in rows)]
        self._parts += ["<div><table>", *(f"<tr>{''.join(cells)}</tr>" for cells in lines), "</table></div>"]

    def picture(self, title: str, png: bytes) -> None:
        """It is also kept in `pictures`, under a file name made of its title."""
        stem = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")[:100]
        self.pictures[f"{stem}-{len(self.pictures)}.png" if f"{stem}.png" in self.pictures else f"{stem}.png"] = png
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        self._parts.append(f'<img alt="{html.escape(title)}" src="{source}">')

    def __bytes__(self) -> bytes:
        return "\n".join([*self._parts, "</html>\n"]).encode(errors="replace")


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(text)}</{tag}>"
