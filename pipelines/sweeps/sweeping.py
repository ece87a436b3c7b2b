"""`sweep`. Only its workers import TensorFlow."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from ...core.errors import UserError
from ...core.files import STAGING_PREFIX, read_record, remove, staged, write_record
from ..algorithms import find_algorithm
from ..overrides import flatten, merge, read_config_file
from ..runs import LOCK, as_name, folder_lock
from ..scaling.workers import Workers
from ..user_inputs import PathLike, check_writable, existing_paths, given_budget, optional_module, whole_number
from .choosers import Chooser, Grid, Search
from .records import BEST, RECORD, Plan, SweepRecord, SweepResult, as_toml
from .run_worker import RunWorker
from .scheduler import Scheduler
from .spaces import check_choices, check_search

MAX_RUNS, DEFAULT_TRIALS = 10_000, 30


def sweep(
    algorithm: str,
    env: str,
    *,
    seeds: int = 1,
    grid: Mapping[str, Sequence[Any]] | None = None,
    search: Mapping[str, Sequence[Any]] | None = None,
    trials: int | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    steps: float | None = None,
    minutes: float | None = None,
    seed: int = 0,
    data: PathLike | Sequence[PathLike] = (),
    init: PathLike | None = None,
    out: PathLike | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    module: PathLike | None = None,
) -> SweepResult:
    """Trains `seeds` runs of each trial, and writes the settings with the best interquartile mean as a config file.

    `grid` lists values, of which every combination is a trial. `search` has Optuna choose `trials` of them, from
    lists or from tuples (low, high) and (low, high, "log"). The same call goes on where an earlier one stopped.
    """
    user_module = optional_module(module)
    find_algorithm(algorithm)
    if not isinstance(env, str):
        raise UserError("A sweep takes the name of an environment. Register yours in a module.")
    if grid and search:
        raise UserError("Give --grid or --search, not both. A search takes lists too, as --search KEY=A,B.")
    if trials is not None and not search:
        raise UserError("--trials is the length of a --search. For more runs of the same settings, give --seeds.")
    budget, seed = given_budget(steps, minutes), whole_number("seed", seed, 0)
    plan = Plan(
        algorithm=algorithm,
        env=env,
        preset=preset,
        settings=flatten(merge(read_config_file(Path(config)) if config else {}, settings or {})),
        grid=check_choices(grid or {}),
        search=check_search(search or {}),
        steps=budget.steps if budget else None,
        minutes=budget.minutes if budget else None,
        seed=seed,
        data=[str(path.resolve()) for path in existing_paths(data)],
        init=None if init is None else str(Path(init).resolve() if Path(init).exists() else init),
        module=None if module is None else Path(module).name,
    )
    plan = _as_stored(plan)
    count = whole_number("trials", DEFAULT_TRIALS if trials is None else trials, 1) if search else Grid(plan.grid).size
    if count * (seeds := whole_number("seeds", seeds, 1)) > MAX_RUNS:
        raise UserError(f"A sweep has at most {MAX_RUNS:,} runs, and this is {count:,} trials of {seeds:,} seeds.")
    helpers = Workers.given(workers, ray_address, user_module)
    folder = _default_folder(plan) if out is None else Path(out)
    with _opened(folder, plan) as record:
        # A search that goes on must not draw the same numbers again.
        chooser: Chooser = Search(plan.search, seed + len(record.trials)) if search else Grid(plan.grid)
        scheduler = Scheduler(folder.resolve(), record, chooser, count, range(seed, seed + seeds))
        if scheduler.runs_left:
            with helpers.crew(partial(RunWorker, plan, folder.resolve()), scheduler.runs_left) as crew:
                scheduler.run(crew)
        return _conclude(folder, record)


def _as_stored(plan: Plan) -> Plan:
    try:
        return msgspec.json.decode(json.dumps(msgspec.to_builtins(plan), allow_nan=False), type=Plan)
    except (TypeError, ValueError, msgspec.ValidationError) as error:
        raise UserError(f"A sweep's settings must be numbers, text or lists, which it can store: {error}.") from error


def _default_folder(plan: Plan) -> Path:
    """The same for the same command, which so goes on."""
    tag = hashlib.sha256(msgspec.json.encode(plan, order="sorted")).hexdigest()[:6]
    return Path("runs", as_name("sweep", plan.algorithm, plan.env, tag))


@contextmanager
def _opened(folder: Path, plan: Plan) -> Iterator[SweepRecord]:
    """Locked. Where no run comes of it, no record stays behind to refuse the mended command."""
    check_writable(folder)
    path, ours = folder / RECORD, (LOCK, STAGING_PREFIX)
    if not path.exists() and any(not entry.name.startswith(ours) for entry in folder.glob("*")):
        raise UserError(f"{folder} is neither a sweep nor an empty folder. Choose another --out.")
    with folder_lock(folder):
        record = read_record(path, SweepRecord) if path.exists() else SweepRecord(plan=plan)
        for name in Plan.__struct_fields__:
            if (earlier := getattr(record.plan, name)) != getattr(plan, name):
                raise UserError(
                    f"{folder} holds a sweep with the {name} {earlier}. To go on, change only --seeds, --trials and "
                    "the workers; or else choose another --out."
                )
        write_record(path, record)
        try:
            yield record
        except KeyboardInterrupt as stop:
            stop.add_note("The same command goes on from here.")
            raise
        finally:
            if not any(folder.glob("trial-*")):
                remove(path)


def _conclude(folder: Path, record: SweepRecord) -> SweepResult:
    scored = [(trial.score.iqm, -trial.number) for trial in record.trials if trial.score]
    if not scored:
        raise UserError(f"No trial finished. {next((each.error for each in record.trials if each.error), '')}")
    best = record.trials[-max(scored)[1]]
    with staged(folder / BEST) as staging:
        settings = as_toml(flatten(merge(record.plan.settings, best.settings)))
        preset = f", with --preset {record.plan.preset}" if record.plan.preset else ""
        staging.write_text(f"# Trial {best.number}{preset}: {best.score}\n{settings}", encoding="utf-8")
    return SweepResult(str(folder), str(folder / BEST), best, record.trials)
