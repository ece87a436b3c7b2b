"""The user's Python file, given with `--module`."""

import importlib.util
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from .errors import UserError
from .quiet import import_quietly, import_tf_agents, set_framework_defaults


def describe_failure(error: BaseException) -> str:
    """One line on an exception from the user's code, with the place that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    named_by_itself = isinstance(error, SyntaxError) or not frames
    place = "" if named_by_itself else f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
    return f"{type(error).__name__}: {error}{place}"


def load_module(name: str | Path) -> ModuleType:
    """Runs a .py file, or imports an installed module by name."""
    path = Path(name)
    is_file = path.suffix == ".py"
    if is_file and not path.is_file():
        raise UserError(f"The module file {path} does not exist.")
    # The module may be the first to import Keras.
    set_framework_defaults()
    try:
        return _run_file(path.resolve()) if is_file else importlib.import_module(str(name))
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"The module {name} failed to load: {describe_failure(error)}") from error


def origin_of(module: ModuleType | None) -> str | None:
    """What loads it again."""
    return None if module is None else module.__name__ if module.__package__ else module.__file__


def _run_file(path: Path) -> ModuleType:
    # Its own stem lets it register "stem:Class" entry points, unless that would hide another module.
    name = path.stem
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
        importlib.invalidate_caches()
    found = importlib.util.find_spec(name) if name.isidentifier() else None
    if found is None or found.origin != str(path):
        name = f"miai_user_module_{path.stem}".replace(".", "_")
    # Imported by the module itself, they would chatter.
    frameworks = re.findall(rb"^(?:import|from) +(keras|tensorflow|tf_agents)\b", path.read_bytes(), re.MULTILINE)
    if b"tf_agents" in frameworks:
        import_tf_agents()
    for framework in frameworks:
        import_quietly(framework.decode())
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
