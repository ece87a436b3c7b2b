"""The user's Python file, given with `--module`."""

import difflib
import importlib.util
import inspect
import logging
import re
import sys
import traceback
import warnings
from contextlib import nullcontext
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from .errors import UserError
from .quick_imports import skip_last_collection
from .quiet import import_quietly, import_tf_agents, set_framework_defaults

log = logging.getLogger("miai")

# A line in these says nothing to whoever has to mend the fault.
LIBRARIES = {"miai", "gymnasium", "keras", "tensorflow", "jax", "numpy", *sys.stdlib_module_names}
# What miai looks for in a module. The first are handed to agents.
AGENT_FUNCTIONS = ("reward_potential", "linear_features", "reward_features")
FUNCTIONS = ("wrap_environment", "build_network", *AGENT_FUNCTIONS, "on_progress")


def describe_failure(error: BaseException) -> str:
    """One line on an exception, with the last place in the user's code that it passed."""
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in LIBRARIES
    ]
    return f"{type(error).__name__}: {error}{places[-1] if places and not isinstance(error, SyntaxError) else ''}"


def load_module(name: str | Path) -> ModuleType:
    """Runs a .py file, or imports an installed module by name."""
    path = Path(name)
    is_file = path.suffix.lower() == ".py"
    if is_file and not path.is_file():
        raise UserError(f"The module file {path} does not exist.")
    skip_last_collection(False)
    # The module may be the first to import Keras.
    set_framework_defaults()
    try:
        module = _run_file(path.resolve()) if is_file else importlib.import_module(str(name))
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"The module {name} failed to load: {describe_failure(error)}") from error
    unused = [key for key, value in vars(module).items() if inspect.isfunction(value) and key not in FUNCTIONS]
    for wanted in FUNCTIONS:
        if not hasattr(module, wanted) and (near := difflib.get_close_matches(wanted, unused, 1, cutoff=0.88)):
            log.warning("%s defines %s, which miai does not call. Did you mean %s?", name, near[0], wanted)
    return module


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
    loader = SourceFileLoader(name, str(path))
    # Imported by the module itself, they would chatter.
    frameworks = re.findall(r"^(?:import|from) +(keras|tensorflow|tf_agents)\b", loader.get_source(name) or "", re.M)
    if "tf_agents" in frameworks:
        import_tf_agents()
    for framework in frameworks:
        import_quietly(framework)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    again = name in sys.modules
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with warnings.catch_warnings() if again else nullcontext():
            if again:
                # Each call of the Python API runs the file anew, and so registers its environments anew.
                warnings.filterwarnings("ignore", ".*Overriding environment")
            loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
