"""A study's progress in a file.

Format 1 is a NumPy .npz archive, which has checksums and holds no pickle. "format" is its version,
"done" the number of repetitions finished, "identity/..." what tells this study from another, and
"<estimator's number>/<name>" the arrays so far.
"""

import os
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from jaxbern.studies.tally import Arrays, is_sum

FORMAT = 1

_REMEDY = "It is untouched. Move it away, or give another path."


def save(path: Path, done: int, identity: Arrays, arrays: Arrays) -> None:
    """Replace the file in one step, so that a kill leaves either the old one or the new."""
    contents = {f"identity/{name}": array for name, array in identity.items()} | arrays
    # A file made inside a temporary folder has the usual permissions, unlike a temporary file.
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
        new = Path(folder, path.name)
        with new.open("wb") as file:
            np.savez(file, format=FORMAT, done=done, **contents)  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())
        new.replace(path)


def read(path: Path) -> tuple[Arrays, Arrays, int]:
    """The identity, the arrays, and how many repetitions they cover."""
    try:
        with zipfile.ZipFile(path) as archive:
            damaged = archive.testzip()
        with np.load(path, allow_pickle=False) as archive:
            contents = dict(archive)
        version, done = int(contents.pop("format")), int(contents.pop("done", 0))
    except FileNotFoundError:
        raise
    except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError, OSError, RuntimeError):
        damaged = path.name
    if damaged:
        raise ValueError(f"{path} is damaged, unreadable or not a study's checkpoint. {_REMEDY}")
    if version != FORMAT:
        raise ValueError(f"{path} has format {version}, which needs a later jaxbern. {_REMEDY}")
    names = [name for name in contents if name.startswith("identity/")]
    return {name.removeprefix("identity/"): contents.pop(name) for name in names}, contents, done


def load(path: Path, identity: Arrays, first: Arrays) -> tuple[Arrays, int]:
    """The arrays, and how many repetitions they cover. They must begin as `first` does."""
    stored, contents, done = read(path)
    remedy = f"{_REMEDY} jb.load_study opens it as it is."
    for name, expected in identity.items():
        if not _agree(stored.get(name, np.zeros(0)), expected):
            raise ValueError(f"{path} is another study's: its {name} differs. {remedy}")
    if contents.keys() != first.keys() or not all(
        _agree(contents[name][: len(new)], new[:done])
        for name, new in first.items()
        if not is_sum(name)
    ):
        raise ValueError(
            f"{path} is another study's: its first repetitions differ. If an estimator is random, "
            f"seed it from its key. {remedy}"
        )
    return contents, done


def _agree(stored: np.ndarray, expected: np.ndarray) -> bool:
    """Numbers that are recomputed may be rounded differently on another device."""
    if stored.shape != expected.shape or stored.dtype != expected.dtype:
        return False
    if expected.dtype.kind != "f":
        return np.array_equal(stored, expected)
    tolerance = np.finfo(expected.dtype).eps ** 0.5
    scale = np.max(abs(expected), where=np.isfinite(expected), initial=0)
    return np.allclose(stored, expected, rtol=tolerance, atol=tolerance**2 * scale, equal_nan=True)
