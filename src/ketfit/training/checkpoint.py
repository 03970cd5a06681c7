"""A file from which a killed run goes on as if it had never stopped."""

import os

import numpy as np

from ketfit.arrays import Array
from ketfit.errors import DataError, located
from ketfit.files.numpy_files import Archive, is_npz
from ketfit.files.outputs import CHECKPOINT, replacing, require_writable
from ketfit.files.reading import FilePath, read_bytes

_MARK = "ketfit_checkpoint"
_SCHEDULES = 2  # goes up whenever the steps of a training change, since a run could then not go on from an older file


class Checkpoint:
    """The arrays of each training in a job, in the order in which they began. `job` identifies data and options."""

    def __init__(self, path: FilePath, job: str) -> None:
        self._path = path
        job = f"{job} {_SCHEDULES}"
        self._arrays = {_MARK: np.array(job)}
        self._stage = -1
        require_writable(path, CHECKPOINT, overwrite=True)  # the checks below say more
        if os.path.exists(path):
            content = read_bytes(path)
            with located(path):
                archive = Archive(content) if is_npz(content) else {}
                if _MARK not in archive:
                    raise DataError("this file is not a checkpoint, and would be overwritten; choose another name")
                if archive[_MARK].item() != job:
                    raise DataError(
                        "this checkpoint is of other data, options or seed, or of an older ketfit; choose another name"
                    )
                self._arrays = dict(archive)

    def begin(self) -> dict[str, Array]:
        """Move on to the next training, and give what was saved of it."""
        self._stage += 1
        prefix = f"{self._stage}_"
        return {name.removeprefix(prefix): array for name, array in self._arrays.items() if name.startswith(prefix)}

    def save(self, arrays: dict[str, Array]) -> None:
        self._arrays |= {f"{self._stage}_{name}": array for name, array in arrays.items()}
        with replacing(self._path, CHECKPOINT, overwrite=False) as file:
            np.savez(file, allow_pickle=False, **self._arrays)
