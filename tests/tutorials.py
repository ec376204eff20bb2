"""Runs a tutorial of the manual as it is written, against a scripted server."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT


def follow(page, heading, server):
    """Run the first block of shell or Python under a heading, and return all that it printed."""
    from_the_heading = (ROOT / "docs" / page).read_text().partition(f"\n## {heading}\n")[2]
    section = from_the_heading.partition("\n## ")[0]
    language, code = re.search(r"```(sh|python)\n(.*?)```", section, re.DOTALL).groups()
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.defpath}",
        "OPENAI_API_KEY": "dummy-key",
        "OPENAI_BASE_URL": f"{server.url}/v1",
    }
    program = ["bash", "-e"] if language == "sh" else ["python"]
    process = subprocess.run([*program, "-c", code], capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stderr
    return process.stdout + process.stderr
