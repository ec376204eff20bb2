"""Has the kernel restrict the calling process, with Landlock rules and seccomp filters.

A restriction holds for the process and all of its descendants, and cannot be lifted.
"""

import ctypes
import errno
import os
import socket
from collections.abc import Callable
from pathlib import Path

import pyseccomp
from pyseccomp import GT, MASKED_EQ, NE, Arg

from metaharness.sandbox import landlock
from metaharness.sandbox.base import visible_parts

# What a filter answers to a system call.
_DENY = pyseccomp.ERRNO(errno.EPERM)
_NOT_IMPLEMENTED = pyseccomp.ERRNO(errno.ENOSYS)  # The C library then falls back on an older call that we can inspect.

# These values come from the kernel's headers.
_CLONE_THREAD = 0x10000
_MSG_FASTOPEN = 0x20000000
_SOCK_TYPE_MASK = 0xF
_PR_SET_SECCOMP = 22
_SECCOMP_MODE_FILTER = 2
_BPF_INSTRUCTION_BYTES = 8
_CAPABILITY_VERSION_3 = 0x20080522
_CAP_DAC_OVERRIDE = 1 << 1

_FORBIDDEN_CALLS = (
    # These reach into other processes.
    *("ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd"),
    # These enter namespaces, or use parts of the kernel that a command has no need of.
    *("unshare", "setns", "bpf", "perf_event_open", "io_uring_setup", "userfaultfd"),
    # These use the kernel's keyrings and its log.
    *("keyctl", "add_key", "request_key", "syslog"),
    # These accept connections, and cut a file short by its path.
    *("listen", "truncate"),
    # These share memory, messages and semaphores with other processes.
    *("shmget", "shmat", "shmctl", "msgget", "msgsnd", "msgrcv", "msgctl", "semget", "semop", "semctl", "mq_open"),
)
# Landlock does not cover a file's mode, owner, attributes or times.
_METADATA_CALLS = (
    *("chmod", "fchmod", "fchmodat", "chown", "fchown", "lchown", "fchownat", "utime", "utimes", "futimesat"),
    *("setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"),
)
# These go by number, since an older libseccomp lacks their names.
_NEWER_METADATA_CALLS = {"fchmodat2": 452, "setxattrat": 463, "removexattrat": 466, "file_setattr": 469}


class _FilterProgram(ctypes.Structure):
    """The kernel's `sock_fprog`, which points to a compiled seccomp filter."""

    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


class _CapabilityHeader(ctypes.Structure):
    """The first argument of `capget` and `capset`. A pid of 0 means the calling process."""

    _fields_ = (("version", ctypes.c_uint32), ("pid", ctypes.c_int))


class _CapabilitySets(ctypes.Structure):
    """A bit for each of 32 capabilities, in each of a process's three sets."""

    _fields_ = (("effective", ctypes.c_uint32), ("permitted", ctypes.c_uint32), ("inheritable", ctypes.c_uint32))


_AllCapabilitySets = _CapabilitySets * 2  # The first is for capabilities 0 to 31, and the second for the rest.


def confine(
    *,
    abi: int,
    system: list[str],
    hidden: list[str],
    listable: list[str],
    readable: list[str],
    writable: list[str],
    port: int | None,
) -> None:
    """Restrict this process to the given paths and TCP port. It may read all of `system` except what is `hidden`.

    `abi` is the version of Landlock. With 0 only seccomp is used, as in a container whose kernel lacks Landlock.
    """
    if abi:
        hidden_paths = [Path(path).resolve() for path in hidden]
        rules = landlock.Ruleset(abi, landlock.all_rights(abi), ports=True)
        rules.allow([*system, *listable], landlock.LIST_FOLDER)  # Python must list a folder to import from it.
        for root in system:
            rules.allow(visible_parts(Path(root).resolve(), hidden_paths), landlock.READ)
        rules.allow([*readable, "/proc/self"], landlock.READ)
        rules.allow(writable, landlock.all_rights(abi))
        if port and abi >= landlock.ABI_WITH_PORTS:
            rules.allow_port(port)
        rules.apply()
    _drop_capabilities()
    _sandbox_filter(allow_tcp=port is not None).load()


def prepare_example_confinement() -> Callable[[str], None]:
    """Return a function that restricts its caller further: to writing in one folder, and to being a single process.

    A worker forks for each example, and the fork calls that function. The filter is compiled here, once, for speed.
    """
    abi = landlock.abi_if_any()
    write_rights = landlock.all_rights(abi) & ~landlock.READ
    program = _compile(_single_process_filter())  # The filter's own `load` would compile it again in every fork.
    prctl = ctypes.CDLL(None).prctl
    prctl.argtypes = [ctypes.c_int, ctypes.c_ulong, ctypes.c_void_p]

    def narrow(folder: str) -> None:
        if abi:
            rules = landlock.Ruleset(abi, write_rights, ports=False)
            rules.allow([folder, "/dev/null"], write_rights)
            rules.apply()
        if prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(program)) != 0:
            raise OSError("cannot load the seccomp filter")

    landlock.forbid_new_privileges()
    return narrow


def _drop_capabilities() -> None:
    """Drop every capability except CAP_DAC_OVERRIDE, which lets root ignore file modes.

    Root may need that one to reach this Python. Landlock restricts root all the same.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    header = _CapabilityHeader(version=_CAPABILITY_VERSION_3, pid=0)
    current = _AllCapabilitySets()
    if libc.capget(ctypes.byref(header), current) != 0:
        raise OSError(ctypes.get_errno(), "cannot drop capabilities")

    kept = current[0].effective & _CAP_DAC_OVERRIDE
    reduced = _AllCapabilitySets()
    reduced[0] = _CapabilitySets(effective=kept, permitted=kept, inheritable=0)
    if libc.capset(ctypes.byref(header), reduced) != 0:
        raise OSError(ctypes.get_errno(), "cannot drop capabilities")


# In the filters below, `Arg(N, ...)` tests a call's argument number N, counted from 0.
# `Arg(N, MASKED_EQ, mask, value)` matches if `argument & mask == value`.


def _sandbox_filter(*, allow_tcp: bool) -> "pyseccomp.SyscallFilter":
    """Return the seccomp filter for every confined command. It denies what Landlock leaves open."""
    calls = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for name in _FORBIDDEN_CALLS:
        calls.add_rule(_DENY, name)
    _deny_unchecked_file_changes(calls)
    calls.add_rule(_DENY, "prlimit64", Arg(0, NE, 0))  # Any pid but 0 could name another process.

    # A datagram socket, even one of a pair, can send to any path.
    for socket_type in range(_SOCK_TYPE_MASK + 1):
        if socket_type != socket.SOCK_STREAM:
            calls.add_rule(_DENY, "socketpair", Arg(1, MASKED_EQ, _SOCK_TYPE_MASK, socket_type))
    if allow_tcp:
        _deny_all_but_plain_tcp(calls)
    else:
        calls.add_rule(_DENY, "socket")
    return calls


def _deny_unchecked_file_changes(calls: "pyseccomp.SyscallFilter") -> None:
    """Add rules against the ways to change a file that Landlock does not check."""
    for name in _METADATA_CALLS:
        calls.add_rule(_DENY, name)
    calls.add_rule(_DENY, "utimensat", Arg(1, NE, 0))  # It is denied only with a path, since `touch` passes none.
    for call in ("openat2", *_NEWER_METADATA_CALLS.values()):
        calls.add_rule(_NOT_IMPLEMENTED, call)
    # Before version 3 of Landlock, opening with O_RDONLY and O_TRUNC empties any readable file.
    for name, flags_position in (("open", 1), ("openat", 2)):
        read_only_truncation = Arg(flags_position, MASKED_EQ, os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY | os.O_TRUNC)
        calls.add_rule(_DENY, name, read_only_truncation)


def _deny_all_but_plain_tcp(calls: "pyseccomp.SyscallFilter") -> None:
    """Add rules that leave `connect` on plain TCP as the only way to the network, since Landlock checks only that."""
    calls.add_rule(_DENY, "socket", Arg(0, NE, socket.AF_INET))
    for type_bit in (2, 4, 8):  # SOCK_STREAM is 1, so every other type has one of these bits.
        calls.add_rule(_DENY, "socket", Arg(1, MASKED_EQ, type_bit, type_bit))
    calls.add_rule(_DENY, "socket", Arg(2, GT, socket.IPPROTO_TCP))  # Other stream protocols, such as SCTP.
    # TCP Fast Open makes a connection without a call to `connect`.
    for name, flags_position in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        calls.add_rule(_DENY, name, Arg(flags_position, MASKED_EQ, _MSG_FASTOPEN, _MSG_FASTOPEN))


def _single_process_filter() -> "pyseccomp.SyscallFilter":
    """Return a seccomp filter against starting and signalling processes. It allows threads."""
    calls = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    for name in ("fork", "vfork", "kill", "tkill", "pidfd_send_signal", "rt_sigqueueinfo"):
        calls.add_rule(_DENY, name)
    calls.add_rule(_DENY, "clone", Arg(0, MASKED_EQ, _CLONE_THREAD, 0))
    calls.add_rule(_NOT_IMPLEMENTED, "clone3")
    return calls


def _compile(calls: "pyseccomp.SyscallFilter") -> _FilterProgram:
    """Return a filter in the form that `prctl` loads. libseccomp exports only to a file, so a pipe takes its place."""
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as reader:
        with open(write_end, "wb") as writer:
            calls.export_bpf(writer)
        instructions = reader.read()
    return _FilterProgram(length=len(instructions) // _BPF_INSTRUCTION_BYTES, instructions=instructions)
