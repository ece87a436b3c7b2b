"""A game's model on its way to workers."""

from dataclasses import dataclass
from pathlib import Path

from ..game_models import split_manner
from ..models import find_model
from ..runs import Run
from ..user_inputs import PathLike
from .parcels import Parcel


@dataclass(frozen=True)
class SentModel:
    parcel: Parcel
    # What followed its name, from the "@" on.
    manner: str

    @classmethod
    def of(cls, model: PathLike) -> "SentModel":
        """Of a run, only the record and the artifacts are sent."""
        name = split_manner(model)[0]
        if (run := Run(Path(name))).exists():
            parcel = Parcel.pack(run.path, [*run.path.glob("*.json"), *run.path.glob("artifacts/**/*")])
        else:
            parcel = Parcel.pack(folder := find_model(name), folder.rglob("*"))
        return cls(parcel, str(model).removeprefix(str(name)))

    def arrive(self, spare: Path) -> str:
        """Its name on this machine."""
        return f"{self.parcel.unpack(spare)}{self.manner}"
