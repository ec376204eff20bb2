"""Wraps the three system calls of Landlock, with which a Linux process gives up its own access to files and ports.

Importing this module asks nothing of the kernel, so that works on any system.
"""

import ctypes
import os
from collections.abc import Iterable
from pathlib import Path

# These values come from the kernel's `linux/landlock.h`. The calls have the same numbers on x86-64 and ARM64.
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_FOR_VERSION = 1
_PATH_RULE = 1
_PORT_RULE = 2
_TCP_BIND = 1 << 0
_TCP_CONNECT = 1 << 1
_SCOPE_SOCKETS = 1 << 0
_SCOPE_SIGNALS = 1 << 1
_PR_SET_NO_NEW_PRIVS = 38

_EXECUTE = 1 << 0
_WRITE_FILE = 1 << 1
_READ_FILE = 1 << 2
LIST_FOLDER = 1 << 3
_REFER = 1 << 13
_TRUNCATE = 1 << 14
_IOCTL_DEVICE = 1 << 15

READ = _READ_FILE | LIST_FOLDER | _EXECUTE
_FIRST_THIRTEEN_RIGHTS = (1 << 13) - 1
# The kernel refuses a rule that gives any other right to a path that is not a folder.
_RIGHTS_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEVICE
# The rights that each version of Landlock's interface added.
_RIGHTS_BY_ABI = {1: _FIRST_THIRTEEN_RIGHTS, 2: _REFER, 3: _TRUNCATE, 5: _IOCTL_DEVICE}
ABI_WITH_PORTS = 4
_ABI_WITH_SCOPES = 6

_libc = ctypes.CDLL(None, use_errno=True)


class _RulesetAttributes(ctypes.Structure):
    """The kernel's `landlock_ruleset_attr`, which says what a ruleset withholds."""

    _fields_ = (("file_rights", ctypes.c_uint64), ("network_rights", ctypes.c_uint64), ("scopes", ctypes.c_uint64))


class _PortRule(ctypes.Structure):
    """The kernel's `landlock_net_port_attr`, which allows rights over one TCP port."""

    _fields_ = (("rights", ctypes.c_uint64), ("port", ctypes.c_uint64))


class _PathRule(ctypes.Structure):
    """The kernel's `landlock_path_beneath_attr`, which allows rights over an open path and all that lies under it."""

    # The kernel's structure is packed. It reads twelve bytes, so the padding at the end of this one does no harm.
    _fields_ = (("rights", ctypes.c_uint64), ("descriptor", ctypes.c_int32))


def abi() -> int:
    """Return the version of Landlock's interface. Raise OSError if the kernel has none."""
    return _syscall(_CREATE_RULESET, 0, 0, _ASK_FOR_VERSION)


def abi_if_any() -> int:
    """Return the version of Landlock's interface, or 0 if the kernel has none."""
    try:
        return abi()
    except OSError:
        return 0


def all_rights(abi: int) -> int:
    """Return every right over files that this version of Landlock can withhold."""
    return sum(rights for added_in, rights in _RIGHTS_BY_ABI.items() if abi >= added_in)


def forbid_new_privileges() -> None:
    """Keep this process from gaining privileges, as through setuid. Landlock and seccomp both require that first."""
    arguments = [ctypes.c_ulong(value) for value in (1, 0, 0, 0)]
    _check_result(_libc.prctl(_PR_SET_NO_NEW_PRIVS, *arguments))


class Ruleset:
    """Withholds the file rights in `handled`, and TCP if `ports` is set, except where a rule allows them.

    Where the kernel can, it also stops signals and abstract Unix sockets from reaching processes outside the ruleset.
    """

    def __init__(self, abi: int, handled: int, *, ports: bool) -> None:
        self._handled = handled
        attributes = _RulesetAttributes(file_rights=handled, network_rights=0, scopes=0)
        if ports and abi >= ABI_WITH_PORTS:
            attributes.network_rights = _TCP_BIND | _TCP_CONNECT
        if abi >= _ABI_WITH_SCOPES:
            attributes.scopes = _SCOPE_SOCKETS | _SCOPE_SIGNALS
        self._descriptor = _syscall(_CREATE_RULESET, ctypes.addressof(attributes), ctypes.sizeof(attributes), 0)

    def allow(self, paths: Iterable[str | Path], rights: int) -> None:
        """Allow `rights` over each path and all that lies under it. A path that does not exist is skipped."""
        for path in paths:
            if not os.path.exists(path):
                continue
            allowed = rights & self._handled
            if not os.path.isdir(path):
                allowed &= _RIGHTS_OF_A_FILE
            if allowed:
                rule = _PathRule(rights=allowed, descriptor=os.open(path, os.O_PATH))
                _syscall(_ADD_RULE, self._descriptor, _PATH_RULE, ctypes.addressof(rule), 0)
                os.close(rule.descriptor)

    def allow_port(self, port: int) -> None:
        """Allow TCP connections to `port`. Landlock cannot limit the address."""
        rule = _PortRule(rights=_TCP_CONNECT, port=port)
        _syscall(_ADD_RULE, self._descriptor, _PORT_RULE, ctypes.addressof(rule), 0)

    def apply(self) -> None:
        """Restrict this process and its descendants. This cannot be undone."""
        forbid_new_privileges()
        _syscall(_RESTRICT_SELF, self._descriptor, 0)
        os.close(self._descriptor)


def _syscall(number: int, *arguments: int) -> int:
    """Make a system call by its number, and return its result. Raise OSError if it fails."""
    return _check_result(_libc.syscall(ctypes.c_long(number), *map(ctypes.c_long, arguments)))


def _check_result(result: int) -> int:
    """Return the result of a call to the C library, or raise OSError if that call failed."""
    if result < 0:  # A call that succeeds leaves errno as it was, so only the result says whether it failed.
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result
