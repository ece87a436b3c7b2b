"""The errors that miai reports without a traceback."""

import difflib
from collections.abc import Iterable


class MiaiError(Exception):
    """A failure whose message names its cause."""


class UserError(MiaiError):
    """A mistake in what the user gave; the message names the mend."""


class DamagedFile(UserError):
    """A stored file is cut short or altered."""


class NotFinite(MiaiError):
    """A NaN or an infinity reached training."""


class WorkerDied(MiaiError):
    """A worker's process ended without an answer."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run, which was checkpointed first."""

    def __init__(self, signal_number: int) -> None:
        super().__init__()
        self.signal_number = signal_number


def unknown(kind: str, name: str, known: Iterable[str], synonym: str | None = None) -> UserError:
    """The error for a name that does not exist, with the nearest ones that do."""
    by_lower_case = {option.lower(): option for option in known}
    wanted = (synonym or name).strip().lower()
    # A dotted name may only be in the wrong section.
    nearest = [option for option in by_lower_case if option.rpartition(".")[2] == wanted.rpartition(".")[2]]
    nearest = nearest or difflib.get_close_matches(wanted, by_lower_case, n=3, cutoff=0.6)
    message = f"Unknown {kind} {name!r}."
    if nearest:
        return UserError(f"{message} Did you mean {' or '.join(by_lower_case[n] for n in nearest)}?")
    if 0 < len(by_lower_case) <= 60:
        return UserError(f"{message} Choose from: {', '.join(sorted(by_lower_case.values()))}.")
    return UserError(message)
