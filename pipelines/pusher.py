"""The Pusher: copies a model that has both blessings to the next version."""

from pathlib import Path

from ..serving.versions import add_version
from .artifacts import Artifacts, Pushed


def push(artifacts: Artifacts, folder: Path) -> Path | None:
    if not (artifacts.evaluator.read().blessed and artifacts.infra_validator.read().blessed):
        return None
    version = add_version(artifacts.saved_model, folder)
    artifacts.pusher.publish(Pushed(version=str(version)))
    return version


def already_pushed(artifacts: Artifacts, folder: Path) -> Path | None:
    version = Path(artifacts.pusher.read().version) if artifacts.pusher.exists() else None
    return version if version is not None and version.parent == folder and version.is_dir() else None
