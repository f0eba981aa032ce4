"""Telling a user's own class from ours, and one version of its code from another."""

import ast
import contextlib
import importlib.machinery
import importlib.util
import inspect
import secrets
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from pneumojax.core.cache import fingerprint

_FIRST_SEEN: dict[Path, str] = {}
_TOKENS: dict[object, tuple[str, list[object]]] = {}
_INSTALLED = {Path(sysconfig.get_path(name)) for name in ("purelib", "platlib")}


def module_of(kind: type) -> str | None:
    """Where a user's class is defined. Ours give `None`."""
    return None if kind.__module__.partition(".")[0] == "pneumojax" else kind.__module__


def code_of(kind: type) -> str:
    """What a cache key takes from a class. For a user's, that is all the code that it can reach.

    The files on disk say what runs only if none has changed since this process first saw it, so
    call this when the class is registered. If one has, or the class has no file, as in a notebook,
    it matches only itself, in this process, until a module is reloaded.
    """
    if module_of(kind) is None:
        return kind.__qualname__
    files = _reachable({base.__module__ for base in kind.__mro__}, kind.__module__)
    digests = {file: fingerprint(file.read_bytes()) for file in files.values()}
    unchanged = [_FIRST_SEEN.setdefault(file, found) == found for file, found in digests.items()]
    key = fingerprint(kind.__qualname__, sorted(digests.values()))
    if all(unchanged) and kind.__module__ in files:
        return key
    # A reload gives a module a new spec. The specs are kept so that their ids stay their own.
    specs: list[object] = [getattr(sys.modules.get(name), "__spec__", None) for name in files]
    return _TOKENS.setdefault((kind, key, *map(id, specs)), (secrets.token_hex(), specs))[0]


def _reachable(start: set[str], home: str) -> dict[str, Path]:
    """The file of each module that these import, directly or not.

    Another installed package counts by the files that are imported from it, and is not followed.
    """
    files, done, waiting = {}, set[str](), sorted(start)
    while waiting:
        name = waiting.pop()
        top = name.partition(".")[0]
        if name in done or top == "pneumojax" or (top in sys.stdlib_module_names and name != home):
            continue
        done.add(name)
        if file := _file_of(name):
            files[name] = file
        installed = file and any(map(file.is_relative_to, _INSTALLED))
        if not installed or top == home.partition(".")[0]:
            waiting += _imports(name, file)
    return files


def _file_of(name: str) -> Path | None:
    origin = getattr(sys.modules.get(name), "__file__", None)
    if name not in sys.modules:  # A function may import it only when it runs.
        parent = name.rpartition(".")[0]
        places = [str(file.parent)] if parent and (file := _file_of(parent)) else None
        if parent and not places:
            places = list(getattr(sys.modules.get(parent), "__path__", [*_folders(parent)]))
        spec = importlib.machinery.PathFinder.find_spec(name.rpartition(".")[2], places)
        origin = spec and spec.origin
    return Path(origin) if origin and Path(origin).is_file() else None


def _folders(package: str) -> Iterator[str]:
    """Where a package with no `__init__.py` could be."""
    return (str(Path(place, *package.split("."))) for place in sys.path)


def _imports(name: str, file: Path | None) -> Iterator[str]:
    """What a module's statements import, and where its globals come from."""
    for value in list(getattr(sys.modules.get(name), "__dict__", {}).values()):
        if inspect.ismodule(value):
            yield value.__name__
        elif inspect.isfunction(value) or inspect.isclass(value):
            yield value.__module__ or name
    if not (file and file.suffix == ".py"):
        return
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    with contextlib.suppress(SyntaxError):  # It is being edited, and counts by its bytes.
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
