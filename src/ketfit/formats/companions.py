"""The second file of a format that comes in two: a configuration, or a list of bases."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ketfit.errors import expected
from ketfit.files.reading import decode, read_bytes
from ketfit.formats.options import ReadOptions


def companion(options: ReadOptions, usual_names: Iterable[str]) -> tuple[Path, str] | None:
    """The file that the user named, or else the first of `usual_names` beside the main one; and its text."""
    given = options.use("companion")
    main = options.path
    if not isinstance(given, str | os.PathLike | None):
        raise expected("companion to be the path of a file", given)
    beside = (main.parent / name for name in usual_names if name != main.name) if main else ()
    path = Path(given) if given else next(filter(os.path.isfile, beside), None)
    if path is None:
        return None
    options.companions.append(read_bytes(path))
    return path, decode(options.companions[-1])


def renamed(name: str, word: str, other: str) -> str:
    """`name` with `other` for `word`, in the same letter case: pythonConf for pythonData."""

    def in_like_case(found: re.Match[str]) -> str:
        return other.upper() if found[0].isupper() else other.title() if found[0].istitle() else other

    return re.sub(word, in_like_case, name, flags=re.IGNORECASE)
