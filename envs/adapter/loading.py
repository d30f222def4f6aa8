"""Importing a user's factory as `python file.py` would, and naming the line when it fails."""

import importlib
import os
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from rewardsmith.core.errors import InputError, RewardsmithError, unknown_name
from rewardsmith.core.schemas.environment import PythonClass
from rewardsmith.envs.adapter.source import code_folders, split_factory


def load_factory(python_class: PythonClass) -> Callable[[int], Any]:
    """The factory, from freshly imported modules: classes scale their configuration in place."""
    file, name = split_factory(python_class.python)
    folders = code_folders(python_class)
    for finder in [finder for finder in sys.meta_path if isinstance(finder, _Finder)]:
        sys.meta_path.remove(finder)
        for module_name in finder.found:
            sys.modules.pop(module_name, None)

    packaged = (file.parent / "__init__.py").exists()
    roots = [file.parent, *(f.parent if (f / "__init__.py").exists() else f for f in folders)]
    sys.meta_path.insert(0, finder := _Finder(roots, folders))
    os.chdir(file.parent)
    if packaged:
        dotted = file.relative_to(folders[0].parent).with_suffix("").parts
        module = importlib.import_module(".".join(dotted))
    else:
        # The file may share its name with a module that is loaded already.
        module_name = file.stem if file.stem not in sys.modules else f"user_{file.stem}"
        spec = spec_from_file_location(module_name, file)
        assert spec and spec.loader
        sys.modules[module_name] = module = module_from_spec(spec)
        finder.found.append(module_name)
        spec.loader.exec_module(module)

    functions = {key: value for key, value in vars(module).items() if callable(value)}
    if name not in functions:
        raise InputError(f"{file.name}: {unknown_name('function', name, functions)}")
    factory: Callable[[int], Any] = functions[name]
    return factory


@contextmanager
def blamed_on(python_class: PythonClass) -> Iterator[None]:
    """Turn an exception into an `InputError` that names the last line of the user's own code."""
    try:
        yield
    except (RewardsmithError, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        folders = code_folders(python_class)
        where = split_factory(python_class.python)[0].name
        for frame in traceback.extract_tb(error.__traceback__):
            path = Path(frame.filename)
            if any(map(path.is_relative_to, folders)) and "site-packages" not in path.parts:
                where = f"{path.name}, line {frame.lineno}"
        cause = " ".join(str(error).split())[:500]
        if "already initialized" in cause:
            cause += " Rewardsmith calls gs.init, so the factory and its imports must not."
        elif isinstance(error, PermissionError | ModuleNotFoundError):
            cause += "; list any other folder that the class needs under `paths`"
        raise InputError(f"{where}: {type(error).__name__}: {cause}") from error


class _Finder:
    """Finds the user's modules without listing a folder, which a confined simulator may not do."""

    def __init__(self, roots: list[Path], folders: list[Path]) -> None:
        self._roots, self._folders = roots, folders
        self.found: list[str] = []

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: Any = None
    ) -> ModuleSpec | None:
        own = path is None or name.partition(".")[0] in self.found
        for folder in (self._roots if path is None else map(Path, path)) if own else ():
            base = folder / name.rpartition(".")[2]
            if name in sys.stdlib_module_names or not any(map(base.is_relative_to, self._folders)):
                continue
            files = [file for file in (base / "__init__.py", Path(f"{base}.py")) if file.is_file()]
            if files:
                self.found.append(name)
                return spec_from_file_location(name, files[0])
            if base.is_dir() and (path or not PathFinder.find_spec(name)):
                self.found.append(name)
                namespace = ModuleSpec(name, None, is_package=True)
                namespace.submodule_search_locations = [str(base)]
                return namespace
        return None
