"""The terminal task, in which a harness works in a container that Harbor starts and grades.

`task` is the entry point, and `data` reads sets of Harbor tasks. `trial` runs one Harbor trial as an episode. In it
`relay` stands in as Harbor's agent, and runs the commands that the harness gives to `shell`.

Harbor is optional, so only the modules that a trial needs import it. Call `need_harbor` before importing those.
"""

import os
import sys

from metaharness.errors import UserError, require_extra

_HARBOR_MIN_PYTHON = (3, 12)

# Without these, Harbor and LiteLLM would contact their makers' servers, and read `.env` by themselves.
_ENV_DEFAULTS = {
    "HARBOR_TELEMETRY": "0",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
}


def need_harbor() -> None:
    """Raise UserError if Harbor cannot be imported. Otherwise set the variables that it reads on import."""
    if tuple(sys.version_info) < _HARBOR_MIN_PYTHON:
        raise UserError("Harbor needs Python 3.12 or later: use `make search TASK=terminal`, which finds one.")
    require_extra("terminal", "harbor")
    for name, value in _ENV_DEFAULTS.items():
        os.environ.setdefault(name, value)
