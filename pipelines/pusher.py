"""The Pusher: copies a model that has both blessings to the next version."""

from pathlib import Path

from ..serving.versions import add_version, find_copy
from .artifacts import Artifacts, Pushed


def push(artifacts: Artifacts, folder: Path) -> Path | None:
    if not (artifacts.evaluator.read().blessed and artifacts.infra_validator.read().blessed):
        return None
    version = add_version(artifacts.saved_model, folder)
    artifacts.pusher.publish(Pushed(version=str(version)))
    return version


def already_pushed(artifacts: Artifacts, folder: Path) -> Path | None:
    version = Path(artifacts.pusher.read().version) if artifacts.pusher.exists() else None
    if version is not None and version.parent == folder and version.is_dir():
        return version
    # A run may have been stopped between the push and its record.
    version = find_copy(artifacts.saved_model, folder) if artifacts.infra_validator.exists() else None
    if version is not None:
        artifacts.pusher.publish(Pushed(version=str(version)))
    return version
