"""The program `miai`. Each command imports what it calls only when it runs, so that `--help` is quick."""

import logging

import typer

from ..core.quick_imports import collect_seldom, skip_last_collection
from . import experiments, games, models, training

app = typer.Typer(
    help="Deep reinforcement learning, from an environment to a servable SavedModel.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for group in (training, experiments, models, games):
    app.add_typer(group.app)


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno >= logging.WARNING else "") + super().format(record)


def main() -> None:
    collect_seldom()
    skip_last_collection(True)
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger = logging.getLogger("miai")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    app(prog_name="miai")
