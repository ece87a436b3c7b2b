"""`train` and `resume`."""

import json
import os
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
import msgspec

from ...core.errors import UserError
from ...core.schedules import Budget
from ...environments.games.catalog import find_game, is_game
from ...environments.games.game import Game
from ...environments.mdp_reading import find_mdp
from ...environments.sources import Source
from ...serving import versions
from ...serving.cards import EnvironmentRecord
from ..algorithms import Algorithm, check_fit, check_scaling, find_algorithm
from ..artifacts import write_weights
from ..models import config_of, weights_of
from ..monitor import ProgressCallback
from ..overrides import as_text, flatten, merge, read_config_file
from ..results import TrainResult
from ..runs import Run, RunRecord, as_name, installed_versions
from ..scaling.workers import Workers
from ..tasks import EnvLike, env_options, open_named, reopen, reopen_game
from ..user_inputs import PathLike, check_writable, existing_paths, given_budget, optional_module, whole_number


def train(
    algorithm: str,
    env: EnvLike,
    *,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    steps: float | None = None,
    minutes: float | None = None,
    seed: int = 0,
    data: PathLike | Sequence[PathLike] = (),
    init: PathLike | None = None,
    out: PathLike | None = None,
    push_to: PathLike | None = None,
    name: str | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    module: PathLike | None = None,
    network: Callable[[Any], Any] | None = None,
    on_progress: ProgressCallback | None = None,
    progress_bar: bool = True,
) -> TrainResult:
    """Trains an agent, exports and scores its best policy, and pushes it unless a better one is served.

    `env` is a board game's name, a Gymnasium id or a function that makes one environment. `settings`, with
    dotted or nested keys, override the `config` file, which overrides the preset. `network` takes the encoded
    observation's shape and returns a new Keras model, to stand in for the built-in torso. `data` names the
    records or demonstrations to learn from. `workers` act for the learner, on Ray if there is a `ray_address`.
    """
    user_module = optional_module(module)
    chosen = find_algorithm(algorithm)
    budget, seed = given_budget(steps, minutes), whole_number("seed", seed, 0)
    files = existing_paths(data)
    if chosen.data == ("none" if files else "required"):
        raise UserError(
            f"{algorithm} learns from {'no files. Leave out' if files else 'files. Name them with'} --data."
        )
    overrides = merge(read_config_file(Path(config)) if config else {}, settings or {})
    source = _open_task(env, overrides, user_module, chosen)
    check_fit(algorithm, source.task, source.name, source.family if isinstance(source, Game) else "")
    family = source.family if isinstance(source, Game) else _family(chosen, source)
    usual = source.name if isinstance(source, Game) and source.name in chosen.presets else family
    preset_name = usual if preset is None or preset == "default" else preset
    inherited = {} if init is None else _network_settings(init, chosen)
    merged = merge(chosen.preset(preset_name, family), inherited, overrides)
    if isinstance(source, Game):
        source = find_game(source.name, env_options(merged), user_module)
    if budget is not None and budget.steps is not None:
        merged["steps"] = budget.steps
    helpers = _workers(algorithm, workers, ray_address, user_module)
    if flatten(merged).get("hardware.devices", 1) != 1:
        check_scaling(algorithm, "devices", "hardware.devices")
    _check_storable(merged.get("env", {}))
    model_name = versions.check_name(as_name(algorithm, source.name) if name is None else name)
    run = Run(Path(out) if out is not None else _new_run_folder(model_name))
    run.check_free()
    check_writable(run.path)
    check_writable(Path(push_to or versions.LOCAL) / model_name)

    # TensorFlow takes seconds to import, so every check that can do without it is above.
    from ..runner import run_pipeline

    resolved = chosen.job_type().configure(chosen, merged)
    module_name = Path(module).name if module is not None else None
    wrapped_by = module_name if hasattr(user_module, "wrap_environment") else None
    network = _user_network(network, user_module)
    options: dict[str, Any] = {"preset": preset, "steps": budget and budget.steps, "minutes": minutes, "seed": seed}
    options |= {"init": init and Path(init).name, "name": name, "module": module_name, "workers": workers}
    record = RunRecord(
        name=model_name,
        algorithm=algorithm,
        environment=EnvironmentRecord(source.name, resolved.env, callable(env), wrapped_by),
        task=source.task,
        preset=preset_name,
        seed=seed,
        budget=budget or Budget(resolved.steps, stop_when_solved="steps" not in overrides),
        config=msgspec.to_builtins(resolved),
        command=_command(algorithm, source.name, overrides, options, files),
        versions=installed_versions(),
        push_to=_absolute(push_to),
        module=module_name,
        user_network=network is not None,
        data=[path.resolve().name for path in files],
    )
    job = chosen.job_type()(record, source, network)
    job.workers = helpers
    trainer = job.trainer()
    if init is not None:
        trainer.check_fits(initial_weights := weights_of(init))
    with run.beginning():
        if init is not None:
            write_weights(run.initial_weights, initial_weights)
        if files:
            with trainer.clock_stopped():
                job.generate_examples(run, files)
        run.write(record)
        return run_pipeline(job, run, _callbacks(on_progress, user_module), progress_bar, trainer)


def resume(
    run: PathLike,
    *,
    steps: float | None = None,
    minutes: float | None = None,
    push_to: PathLike | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    module: PathLike | None = None,
    env: EnvLike | None = None,
    network: Callable[[Any], Any] | None = None,
    on_progress: ProgressCallback | None = None,
    progress_bar: bool = True,
) -> TrainResult:
    """Goes on from a run's last checkpoint. `steps` and `minutes` are totals, and replace its budget.

    A run stores no code: pass the `module`, the factory (`env`) and the `network` that it began with.
    """
    folder, budget = Run(Path(run)), given_budget(steps, minutes)
    record = folder.read()
    if record.module is not None and module is None:
        raise UserError(f"This run began with a module, which only you may name. Add --module {record.module}")
    with folder.locked():
        user_module = optional_module(module)
        network = _user_network(network, user_module)
        if record.user_network != (network is not None):
            began = "your own network: pass it again" if record.user_network else "a built-in network: pass none"
            raise UserError(f"This run began with {began}.")
        helpers = _workers(record.algorithm, workers, ray_address, user_module)
        source: Source | Game
        if record.task.board_game:
            source = reopen_game(record.environment, record.task, {}, user_module)
        else:
            source = reopen(record.environment, record.task, env, record.config, user_module)
        record.push_to = _absolute(push_to) or record.push_to
        if budget is not None and budget != record.budget:
            record.budget = budget
            totals = _options({"steps": budget.steps, "minutes": budget.minutes})
            record.command += f" && {shlex.join(['miai', 'resume', 'RUN', *totals])}"

        from ..runner import run_pipeline

        job = find_algorithm(record.algorithm).job_type()(record, source, network)
        job.workers = helpers
        if record != folder.read():
            folder.write(record)
        return run_pipeline(job, folder, _callbacks(on_progress, user_module), progress_bar)


def _open_task(
    env: EnvLike, settings: Mapping[str, Any], module: ModuleType | None, algorithm: Algorithm
) -> Source | Game:
    # A name that is no Gymnasium id either gets a suggestion of the kind that the algorithm takes.
    unknown_game = "game" in algorithm.actions and isinstance(env, str) and env not in gymnasium.registry
    if is_game(env, module) or unknown_game:
        return find_game(str(env), env_options(settings), module)
    return open_named(env, settings, module)


def _workers(algorithm: str, count: int | None, ray_address: str | None, module: ModuleType | None) -> Workers:
    if count is not None or ray_address is not None:
        check_scaling(algorithm, "workers", "--workers or --ray-address")
    return Workers.given(count, ray_address, module)


def _family(algorithm: Algorithm, source: Source) -> str:
    """The first kind that the task is of and that has a preset."""
    if "model" in algorithm.presets and find_mdp(source) is not None:
        return "model"
    if "table" in algorithm.presets and all(part.sizes for part in source.task.parts):
        return "table"
    return source.task.family if source.task.family in algorithm.presets else "flat"


def _network_settings(model: PathLike, algorithm: Algorithm) -> dict[str, Any]:
    """Weights mean the same only in the network that they were trained in."""
    settings = flatten(config_of(model))
    return {key: v for key, v in settings.items() if key.startswith("network.") or key in algorithm.head_settings}


def _check_storable(options: Mapping[str, Any]) -> None:
    """A resumed run must get the very arguments that the first one did."""
    for key, value in options.items():
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"env.{key} cannot be stored with the run ({error}). Give it in a function that makes the "
                "environment, or in a registration."
            ) from error


def _new_run_folder(name: str) -> Path:
    return Path("runs", f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}")


def _absolute(path: PathLike | None) -> str | None:
    return None if path is None else str(Path(path).resolve())


def _user_network(given: Callable[[Any], Any] | None, module: ModuleType | None) -> Callable[[Any], Any] | None:
    return getattr(module, "build_network", None) if given is None else given


def _callbacks(given: ProgressCallback | None, module: ModuleType | None) -> list[ProgressCallback]:
    return [callback for callback in (given, getattr(module, "on_progress", None)) if callback is not None]


def _options(options: Mapping[str, Any]) -> list[str]:
    words = {key: f"{v:g}" if isinstance(v, float) else str(v) for key, v in options.items() if v is not None}
    return [word for key, value in words.items() for word in (f"--{key}", value)]


def _command(
    algorithm: str, env: str, overrides: Mapping[str, Any], options: Mapping[str, Any], data: Sequence[Path]
) -> str:
    """The command that repeats a run, without the folders of the machine that it ran on."""
    words = ["miai", "train", algorithm, env, *_options(options)]
    words += [word for path in data for word in ("--data", path.resolve().name)]
    for key, value in flatten(overrides).items():
        words += ["--set", f"{key}={as_text(value)}"]
    return shlex.join(words)
