"""Checkpoints: the last two, checksummed, sharing the replay's segments."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ..core.errors import DamagedFile, UserError
from ..core.files import (
    Stored,
    checksum,
    numbered_folders,
    read_arrays,
    read_record,
    remove,
    staged,
    write_arrays,
    write_record,
)
from ..core.records import Arrays, under_prefix, with_prefix
from ..core.schedules import Position

if TYPE_CHECKING:
    from ..agents.replay import Log

STATE, ARRAYS, MANIFEST, SEGMENTS = "state.json", "arrays.zst", "manifest.json", "replay"
REPLAY_STATE = "replay/"


class Evaluation(msgspec.Struct, frozen=True):
    steps: int
    mean: float
    solved: bool
    # Where checkpoints are compared by matches: whether this one took the place of the best.
    promoted: bool = False


class TrainingState(Stored, kw_only=True):
    position: Position = Position()
    episodes: int = 0
    updates: int = 0
    recent_returns: list[float] = []
    evaluations: list[Evaluation] = []
    random_state: dict[str, Any] = {}

    def solved_at(self) -> int | None:
        return next((each.steps for each in self.evaluations if each.solved), None)

    def best(self) -> Evaluation | None:
        """The last to be promoted, or else the highest periodic evaluation, the latest among equals."""
        promoted = [each for each in self.evaluations if each.promoted]
        return max(promoted[-1:] or self.evaluations, key=lambda each: (each.mean, each.steps), default=None)


class Segment(msgspec.Struct, frozen=True):
    start: int
    stop: int
    sha256: str


class Manifest(Stored, kw_only=True):
    sha256: dict[str, str]
    segments: list[Segment]
    # The log's `lost`.
    lost: int = 0
    # The SHA-256 sum of the other fields, as compact JSON. A manifest without one is taken as it is.
    seal: str = ""


def _seal_of(fields: dict[str, Any]) -> str:
    return hashlib.sha256(msgspec.json.encode({key: v for key, v in fields.items() if key != "seal"})).hexdigest()


def _read_manifest(folder: Path, names: tuple[str, ...]) -> Manifest:
    """Checks it, and those of the folder's files that are named."""
    if not (path := folder / MANIFEST).is_file():
        raise DamagedFile(f"{path} is missing.")
    # Before its format is believed, as that number may be the damage.
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        fields = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        if fields.keys() != {"format", "sha256", "segments"} and fields.get("seal") != _seal_of(fields):
            raise DamagedFile(f"{path} is damaged: its checksum has changed.")
    manifest = read_record(path, Manifest)
    for name in names:
        _check(folder / name, manifest.sha256.get(name))
    return manifest


def _check(path: Path, sha256: str | None) -> None:
    if not path.is_file():
        raise DamagedFile(f"{path} is missing.")
    if checksum(path) != sha256:
        raise DamagedFile(f"{path} is damaged: its checksum has changed.")


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # The checkpoint that this process last saved or loaded.
        self._current: Path | None = None
        self._segments: list[Segment] = []
        self.skipped: list[str] = []

    def save(self, state: TrainingState, arrays: Arrays, replay: "Log") -> None:
        segments = [segment for segment in self._segments if segment.stop > replay.oldest]
        for start, stop, columns in replay.rows_since(segments[-1].stop if segments else 0):
            path = self._segment_path(start, stop)
            write_arrays(path, columns)
            segments.append(Segment(start, stop, checksum(path)))
        earlier = numbered_folders(self._folder)
        target = self._folder / str(int(earlier[-1].name) + 1 if earlier else 1)
        with staged(target) as staging:
            write_record(staging / STATE, state)
            write_arrays(staging / ARRAYS, arrays | with_prefix(REPLAY_STATE, replay.state()))
            sums = {name: checksum(staging / name) for name in (STATE, ARRAYS)}
            manifest = Manifest(sha256=sums, segments=segments, lost=replay.lost)
            manifest.seal = _seal_of(msgspec.to_builtins(manifest))
            write_record(staging / MANIFEST, manifest)
        needed = {self._current, *(self._segment_path(s.start, s.stop) for s in segments + self._segments)}
        for path in (*earlier, *(self._folder / SEGMENTS).glob("*")):
            if path not in needed:
                remove(path)
        self._current, self._segments = target, segments

    def load(self, replay: "Log") -> tuple[TrainingState, Arrays] | None:
        """Restores `replay` from the latest sound checkpoint, and returns the rest of it."""
        if (found := self._latest_sound()) is None:
            return None
        self._current, manifest = found
        self._segments, replay.lost = manifest.segments, manifest.lost
        arrays = read_arrays(self._current / ARRAYS)
        replay.restore(under_prefix(REPLAY_STATE, arrays), self._rows())
        return read_record(self._current / STATE, TrainingState), arrays

    def latest_state(self) -> TrainingState | None:
        """For a reader without the run's lock, beside a Trainer that keeps replacing checkpoints."""
        for folder in reversed(numbered_folders(self._folder)):
            try:
                _read_manifest(folder, (STATE,))
                return read_record(folder / STATE, TrainingState)
            except (DamagedFile, FileNotFoundError):
                continue
        return None

    def _latest_sound(self) -> tuple[Path, Manifest] | None:
        """If each one needs a damaged segment, the latest makes do with the rows after it."""
        folders, salvaged = numbered_folders(self._folder), []
        for folder in reversed(folders):
            try:
                manifest = _read_manifest(folder, (STATE, ARRAYS))
            except DamagedFile as error:
                self.skipped.append(str(error))
                continue
            if (sound := self._after_damage(manifest)) is manifest:
                return folder, manifest
            salvaged.append((folder, sound))
        if salvaged:
            self.skipped.append(f"The replay loses its rows before number {salvaged[0][1].lost:,}.")
            return salvaged[0]
        if folders:
            raise UserError(
                f"No checkpoint of this run is sound. {' '.join(self.skipped)} Restore it from a copy, or remove "
                f"{self._folder} to train from the start."
            )
        return None

    def _after_damage(self, manifest: Manifest) -> Manifest:
        for index, segment in reversed(list(enumerate(manifest.segments))):
            try:
                _check(self._segment_path(segment.start, segment.stop), segment.sha256)
            except DamagedFile as error:
                self.skipped += [] if str(error) in self.skipped else [str(error)]
                return msgspec.structs.replace(manifest, segments=manifest.segments[index + 1 :], lost=segment.stop)
        return manifest

    def _rows(self) -> Iterator[tuple[int, Arrays]]:
        for segment in self._segments:
            yield segment.start, read_arrays(self._segment_path(segment.start, segment.stop))

    def _segment_path(self, start: int, stop: int) -> Path:
        return self._folder / SEGMENTS / f"{start}-{stop}.zst"
