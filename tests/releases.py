"""Helpers for opening the runs and exports of earlier releases, which `scripts/pin_release.py` archived."""

import json
import sys
import tarfile
from pathlib import Path

import pytest

RELEASES = Path(__file__).with_name("releases")


def each_release_with(file):
    """Run a test once for each release whose folder has this file. The test gets the folder's name as `commit`."""
    return pytest.mark.parametrize("commit", sorted(path.parent.name for path in RELEASES.glob(f"*/{file}")))


def unpack(commit, project, server):
    """Unpack a release's project into the current folder, and return the model requests that the release paid for."""
    with tarfile.open(RELEASES / commit / f"{project}.tar.xz") as archive:
        archive.extractall(filter="tar")
    replacements = {"@PROJECT@": str(Path.cwd()), "@SERVER@": server.url, "@PYTHON@": sys.executable}
    for file in Path().rglob("*"):
        if file.is_file() and file.suffix != ".sqlite":
            content = file.read_bytes()
            for placeholder, value in replacements.items():
                content = content.replace(placeholder.encode(), value.encode())
            file.write_bytes(content)
    return json.loads(Path("paid.json").read_bytes())


def paid_again(paid, server):
    """Return the requests to `server` that the release had already paid for.

    A request's seed depends on where the call was made, so two equal requests are the same call.
    """
    return [request for request in server.requests if request in paid]


def reports_and_exports(user, *overrides):
    """Check that the latest run gives a report, then export it and return the export's folder."""
    page = Path(user("report", "--json").json["file"])
    assert "<html" in page.read_text()
    return Path(user("export", *overrides, "to=again", "--json").json["folder"])
