"""The user's Python file, given with `--module`."""

import ast
import difflib
import importlib.util
import inspect
import logging
import pkgutil
import sys
import traceback
import warnings
from contextlib import nullcontext
from importlib.machinery import PathFinder, SourceFileLoader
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

# Those that were put on `sys.path` for a user's file, the latest first.
_added_folders: list[str] = []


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


def file_within(folder: Path, name: str) -> Path | None:
    """The file of a loaded module other than miai, if it was imported from this folder."""
    # Not by attribute, which would make a lazy module load.
    file, place = getattr(sys.modules.get(name), "__dict__", {}).get("__file__"), folder.joinpath(*name.split("."))
    is_ours = name.partition(".")[0] == __name__.partition(".")[0]
    return Path(file) if file in (f"{place}.py", str(place / "__init__.py")) and not is_ours else None


def _import_from(folder: Path) -> None:
    """Its modules hide none of the program's, but replace their namesakes from the folders of earlier files."""
    earlier = [each for each in _added_folders if each != str(folder)]
    offered = {each.name for each in pkgutil.iter_modules([str(folder)])}
    for name in [name for name in sys.modules if name.partition(".")[0] in offered]:
        if any(file_within(Path(each), name) for each in earlier):
            del sys.modules[name]
    programs = [each for each in sys.path if each not in _added_folders]
    _added_folders[:] = earlier if str(folder) in programs else [str(folder), *earlier]
    sys.path[:] = programs + _added_folders
    importlib.invalidate_caches()


def _imports(path: Path) -> list[str]:
    """The top-level packages that it imports as it loads."""
    names: list[str] = []
    for statement in ast.parse(path.read_bytes(), path).body:
        if isinstance(statement, ast.Import):
            names += [each.name for each in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
            names.append(statement.module)
    return [name.partition(".")[0] for name in names]


def _refuse_hidden(path: Path, imports: list[str]) -> None:
    for name in sorted({*imports} - LIBRARIES - {path.stem}):
        beside = getattr(PathFinder.find_spec(name, [str(path.parent)]), "origin", None)
        found = beside and getattr(importlib.util.find_spec(name), "origin", None)
        if beside and found and Path(found).resolve() != Path(beside).resolve():
            raise UserError(f"{path.name} imports {name}, which here is {found} and not {beside}. Rename one of them.")


def _run_file(path: Path) -> ModuleType:
    _import_from(path.parent)
    # It goes by its stem, so that the files beside it can import it, unless that would hide another module.
    name, private_name = path.stem, f"miai_user_module_{path.stem}".replace(".", "_")
    found = importlib.util.find_spec(name) if name.isidentifier() else None
    if found is None or found.origin != str(path):
        name = private_name
    loader = SourceFileLoader(name, str(path))
    imports = _imports(path)
    _refuse_hidden(path, imports)
    # Imported by the module itself, they would chatter.
    if "tf_agents" in imports:
        import_tf_agents()
    for framework in [each for each in imports if each in ("keras", "tensorflow", "tf_agents")]:
        import_quietly(framework)
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    again = private_name in sys.modules or name in sys.modules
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
    # A worker may have the stem free where its learner, whose pickles name this module, had not.
    sys.modules[private_name] = module
    return module
