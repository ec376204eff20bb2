"""Downloads public files, by pinned address and checksum."""

import os
import shutil
from pathlib import Path
from typing import Any

from metaharness.errors import UserError
from metaharness.storage import cache_folder

_HOST = "https://raw.githubusercontent.com"


def download(address: str, sha256: str) -> Path:
    """Return the path of a file in the cache, fetching it first if need be.

    `address` is OWNER/REPOSITORY/COMMIT/PATH, on GitHub or under `METAHARNESS_MIRROR`.
    """
    import pooch

    def copy_local_file(source: str, destination: str, _pooch: Any) -> None:
        shutil.copyfile(os.path.expanduser(source.removeprefix("file://")), destination)

    base = os.environ.get("METAHARNESS_MIRROR") or _HOST
    url = f"{base.rstrip('/')}/{address}"
    is_remote = url.startswith(("http://", "https://"))
    pooch.get_logger().setLevel("WARNING")
    try:
        fetched = pooch.retrieve(
            url,
            known_hash=sha256,
            fname=f"{sha256[:16]}-{Path(address).name}",
            path=cache_folder() / "downloads",
            downloader=pooch.HTTPDownloader(timeout=60) if is_remote else copy_local_file,
        )
    except ValueError as error:
        raise UserError(f"{url} does not match its checksum: try again, or mend METAHARNESS_MIRROR.") from error
    except OSError as error:
        cause = error.strerror or type(error).__name__
        raise UserError(f"Cannot fetch {url} ({cause}): check the network, or METAHARNESS_MIRROR.") from error
    return Path(fetched)
