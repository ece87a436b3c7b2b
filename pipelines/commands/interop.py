"""`py_environment` and `export`: what miai offers to TF-Agents."""

import logging
import os
import sys
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from ...core.errors import UserError, unknown
from ...core.files import staged
from ...core.quiet import import_tf_agents
from ...environments.from_tf_agents import FromPyEnvironment
from ...environments.sources import Source
from ...serving.cards import read_card
from ..models import find_model
from ..overrides import flatten, merge
from ..tasks import EnvLike, open_named, reopen
from ..user_inputs import PathLike, check_writable, optional_module, whole_number

log = logging.getLogger("miai")


def py_environment(
    env: EnvLike,
    *,
    seed: int | None = None,
    render: bool = False,
    settings: Mapping[str, Any] | None = None,
    module: PathLike | None = None,
) -> Any:
    """A Gymnasium environment, or a preprocessed Atari game, as a TF-Agents PyEnvironment.

    `settings` may hold `env.*`. With `render`, it can draw itself.
    """
    too_late = "tensorflow" in sys.modules and "TF_USE_LEGACY_KERAS" not in os.environ
    import_tf_agents()
    if too_late:
        log.warning("TF-Agents' own networks will fail here. For them, set TF_USE_LEGACY_KERAS=1 before Python starts.")
    from ...environments.to_tf_agents import ToPyEnvironment

    source = open_named(env, _env_settings(settings), optional_module(module))
    environment = ToPyEnvironment(source.make(render), source.task.masked)
    if seed is not None:
        environment.seed(whole_number("seed", seed, 0))
    return environment


def export(
    model: PathLike,
    *,
    out: PathLike,
    sample: bool = False,
    env: EnvLike | None = None,
    settings: Mapping[str, Any] | None = None,
    module: PathLike | None = None,
) -> dict[str, str]:
    """Writes a model to the new folder `out`, as TF-Agents' PolicySaver does, with its environment's specs.

    The policy is greedy, or with `sample` draws its actions.
    """
    path, folder = find_model(model), Path(out)
    card = read_card(path)
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} already exists. Give --out a new or empty folder.")
    check_writable(folder)
    import_tf_agents()
    from ...serving.tf_agents_export import save_policy

    source = reopen(card.environment, card.task, env, _env_settings(settings), optional_module(module))
    with closing(_with_its_specs(source)) as environment, staged(folder.resolve()) as staging:
        save_policy(path, environment, sample, staging)
    return {"out": str(folder)}


def _env_settings(settings: Mapping[str, Any] | None) -> dict[str, Any]:
    given = merge(settings or {})
    for key in flatten(given):
        if not key.startswith("env."):
            raise unknown("setting", key, ["env.KEY"])
    return given


def _with_its_specs(source: Source) -> Any:
    """One that began as a PyEnvironment keeps its own specs, unless a wrapper has changed its spaces."""
    from ...environments.to_tf_agents import ToPyEnvironment

    outer = source.make(draw=False)
    inner = outer.unwrapped
    same = (inner.observation_space, inner.action_space) == (outer.observation_space, outer.action_space)
    if same and isinstance(inner, FromPyEnvironment):
        return inner.py_environment
    return ToPyEnvironment(outer, source.task.masked)
