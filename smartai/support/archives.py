"""Files as bytes, to be sent to a process that shares no disk with this one."""

import io
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Mapping
from pathlib import Path


def pack(paths: Mapping[str, Path]) -> bytes:
    """Each file or folder, under the name that is its key."""
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, path in paths.items():
            for file in (path, *path.rglob("*")):
                archive.write(file, Path(name, file.relative_to(path)))
    return data.getvalue()


def unpacked(data: bytes, owner: object) -> Path:
    """A private folder of those files, which is removed when `owner` is."""
    folder = Path(tempfile.mkdtemp())
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        archive.extractall(folder)
    return folder
