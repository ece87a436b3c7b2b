"""Which versions are served: the highest, unless a pin or TF Serving's model config says otherwise."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf import text_format

from ...core.errors import UserError
from ...core.files import read_text_file
from ..messages import ModelServerConfig

CONFIG = "models.config"
MAX_CONFIG_BYTES = 1_000_000

log = logging.getLogger("miai")


class Choice(NamedTuple):
    """The highest `most` versions that load, or all that do, among `only` if that is given."""

    most: int | None = 1
    only: frozenset[int] | None = None
    labels: Mapping[str, int] = {}


class Choices:
    def __init__(self, file: Path, pins: Mapping[str, int]) -> None:
        self._file, self._pins = file, pins
        self._configured = self._read()
        self._complaint = ""

    def of(self, name: str) -> Choice:
        choice = self._configured.get(name, Choice())
        return choice._replace(only=frozenset([self._pins[name]])) if name in self._pins else choice

    def refresh(self) -> None:
        try:
            self._configured, self._complaint = self._read(), ""
        except UserError as error:
            if str(error) != self._complaint:
                log.warning("%s Its last valid form still holds.", error)
            self._complaint = str(error)

    def _read(self) -> dict[str, Choice]:
        if not self._file.exists():
            return {}
        try:
            text = read_text_file(self._file, "model config", MAX_CONFIG_BYTES)
            config = text_format.Parse(text, ModelServerConfig())
        except (text_format.ParseError, RecursionError) as error:
            raise UserError(f"{self._file} is not a valid model config: {error}") from None
        # A file that is being rewritten is empty for a moment, which must not lift its pins.
        if not config.HasField("model_config_list"):
            raise UserError(f"{self._file} has no model_config_list. Add one, or delete the file.")
        return {entry.name: _choice(entry) for entry in config.model_config_list.config}


def _choice(entry: Any) -> Choice:
    policy, labels = entry.model_version_policy, dict(entry.version_labels)
    if policy.HasField("specific"):
        return Choice(None, frozenset(policy.specific.versions), labels)
    return Choice(None if policy.HasField("all") else max(1, policy.latest.num_versions), None, labels)
