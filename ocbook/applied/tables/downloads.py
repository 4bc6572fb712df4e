"""Published data files, which are fetched when needed and always checked."""

from __future__ import annotations

import os
from pathlib import Path


def published_file(address: str, sha256: str, name: str = "") -> Path:
    """Where the file at this address lies, after downloading it if need be.

    If the environment variable ``OCBOOK_DATA`` is set, the file must be in the folder that it
    names, or one folder further down. It keeps the address's name, unless another is given.
    """
    import pooch

    name = name or address.rpartition("/")[2]
    if folder := os.environ.get("OCBOOK_DATA"):
        # The folder is the user's, so nothing in it is replaced by a download.
        home = Path(folder).expanduser()
        for path in (home / name, *home.glob(f"*/{name}")):
            if path.is_file() and pooch.file_hash(path) == sha256:
                return path
        raise OSError(
            f"OCBOOK_DATA is {folder!r}, which holds no unaltered {name}. "
            f"Put {address} there, or unset OCBOOK_DATA to download it."
        )
    try:
        return Path(pooch.retrieve(address, sha256, fname=name, path=pooch.os_cache("ocbook")))
    except (OSError, ValueError) as error:  # pooch raises ValueError for a wrong hash
        raise OSError(
            f"{address} could not be downloaded intact ({type(error).__name__}). "
            "Check the connection, or set OCBOOK_DATA to a folder that holds the file."
        ) from error
