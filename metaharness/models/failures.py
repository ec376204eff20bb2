"""Makes sense of a provider's errors, and says whose fault each is.

- `Rejected`: the request's. The harness is told, and its example fails unless it copes.
- `TransientError`: the provider's, for now. The call is tried again.
- `Outage` or `UserError`: the account's or the settings'. The command stops, and its examples stay pending.
"""

import json
import re
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from metaharness.errors import Outage, Rejected, UserError
from metaharness.models.base import FailureKind, TransientError

# Vendors report these with status 400 or 429, though they are no fault of the request and waiting cannot mend them.
_ACCOUNT_PROBLEM = re.compile(
    r"""
      credit[ ]balance
    | usage[ ]limits?\b
    | insufficient_quota
    | API[ _]key[ _](not[ ]valid|invalid)
    """,
    re.IGNORECASE | re.VERBOSE,
)
# The ways in which providers say that a prompt does not fit the window.
_TOO_LONG = re.compile(
    r"""
      maximum[ ](context|model)[ ]length
    | context[ _](length|window|size)
    | prompt[ ]is[ ]too[ ]long
    | exceeds[ ]the[ ]maximum[ ]number[ ]of[ ]tokens
    """,
    re.IGNORECASE | re.VERBOSE,
)
_SAYS_UNSUPPORTED = re.compile(
    r"""
      unsupported | (not|n't)[ ](be[ ])?support
    | unrecognized | unknown | not[ ](permitted|allowed) | deprecated | instead | please[ ]use
    """,
    re.IGNORECASE | re.VERBOSE,
)
# The status that an error would have had, by the words of its type or code. The first that matches counts.
_STATUS_BY_WORDS = (
    (re.compile("quota|billing|auth|api_key|permission|not_found"), 401),
    (re.compile("rate.?limit|resource_exhausted|overloaded"), 429),
    (re.compile("invalid|bad.?request|context|content_filter|too_large"), 400),
)
_KINDS_BY_STATUS: dict[int, FailureKind] = {429: "throttled", 529: "throttled", 503: "unavailable", 500: "error"}
_MAY_HAVE_RUN_TO_THE_END = (502, 504, 520, 524)  # A proxy has lost the model behind it, which may have gone on.
_FLAGGED = re.compile(r"\bflagged\b|content.(filter|policy)", re.IGNORECASE)  # OpenRouter says so with status 403.


def from_http(status: int, headers: Mapping[str, str], body: str, key: str) -> Exception:
    """Return the exception for an error response, with the API key removed from its message."""
    redacted = body.replace(key, "[key]") if len(key) > 4 else body
    one_line = " ".join(redacted.split())
    cause = f"HTTP {status}: {one_line[:500]}"
    failed_while_generating = status < 300 and '"choices"' in body
    if status < 300:
        status = _status_named_in(body)
    if status == 403 and _FLAGGED.search(body):
        return Rejected(cause)
    if status in (401, 402, 403, 404, 405) or (status < 500 and _ACCOUNT_PROBLEM.search(body)):
        return Outage(f"The provider turned the call down ({cause}). Check the key, account, address and model name.")
    is_over_the_rate_limit_alone = status == 429 and "request too large" in body.lower()
    if status in (400, 413, 422) or is_over_the_rate_limit_alone:
        return Rejected(cause)
    kind = _KINDS_BY_STATUS.get(status, "no answer")
    may_be_billed = failed_while_generating or status in _MAY_HAVE_RUN_TO_THE_END
    return TransientError(cause, kind, retry_after=_retry_after(headers), billed=may_be_billed)


def error_in(body: Any) -> Any:
    """Return the error that the JSON of a response holds, whatever its status was, or None."""
    if isinstance(body, list) and body:  # Gemini wraps its errors in a list.
        body = body[0]
    if not isinstance(body, dict):
        return None
    if body.get("object") == "error":  # Older releases of vLLM.
        return body
    choices = body.get("choices")
    if isinstance(choices, list) and choices and not body.get("error"):  # OpenRouter reports a late error there.
        return error_in(choices[0])
    return body.get("error") or None


def is_too_long(refusal: Rejected) -> bool:
    """Return whether a request was refused because its prompt does not fit the model's window."""
    return bool(_TOO_LONG.search(str(refusal)))


def refuses_parameter(refusal: Rejected, parameter: str) -> bool:
    """Return whether a refusal says that the server does not take a parameter, or not with the value that it had."""
    message = str(refusal)
    if "invalid schema" in message.lower():  # Another schema may well be accepted.
        return False
    names_it = re.search(rf"\b{parameter}\b", message) is not None
    return names_it and not is_too_long(refusal) and _SAYS_UNSUPPORTED.search(message) is not None


def unreachable(url: str, error: BaseException) -> UserError:
    """Return the error for a server to which no connection can be made."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError) or "CERTIFICATE_VERIFY_FAILED" in str(cause):
            reason = re.search(r"certificate verify failed: ([^(]+)", str(cause))
            return UserError(
                f"The certificate of {url} is not trusted ({reason[1].strip() if reason else 'it is private'}): "
                "set SSL_CERT_FILE to a PEM file that holds it, or the authority that signed it."
            )
        cause = cause.__cause__ or cause.__context__
    return UserError(f"No server answers at {url}: start it, or correct its base_url.")


def bad_key(url: str, variable: str) -> UserError:
    return UserError(f"{url} does not accept the key: set a valid one in {variable}.")


def _status_named_in(body: str) -> int:
    """Return the status that fits an error which came with status 200."""
    error = None
    with suppress(ValueError):
        error = error_in(json.loads(body))
    if not isinstance(error, dict):
        error = {"type": body}
    for field in ("code", "status", "status_code"):
        if re.fullmatch(r"[45]\d\d", str(error.get(field))):
            return int(error[field])
    if _TOO_LONG.search(body):
        return 400
    words = " ".join(str(error.get(field, "")) for field in ("type", "code", "status")).lower()
    for pattern, status in _STATUS_BY_WORDS:
        if pattern.search(words):
            return status
    return 500


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds to wait by the Retry-After header, which holds either a number or a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0.0, float(value))
    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return None
