"""The system calls with which a process confines itself, or keeps hold of another.

The launcher loads this for every program that it starts, so it imports next to nothing.
"""

import ctypes
import os
import resource
import struct

SIGKILL = 9
PID_PLACEHOLDER = 0x7EADBEEF
"""Stands for the process's own id in a compiled seccomp filter."""

_PR_SET_PDEATHSIG = 1
_PR_SET_SECCOMP = 22
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_MODE_FILTER = 2
_CAPABILITY_VERSION_3 = 0x20080522
_BPF_INSTRUCTION_BYTES = 8
_MFD_CLOEXEC = 1
# Some builds of Python, such as conda's, lack pidfds and memfds. These numbers are alike on all
# architectures.
_PIDFD_SEND_SIGNAL = 424
_PIDFD_OPEN = 434
_LANDLOCK_ADD_RULE = 445
_LANDLOCK_RESTRICT_SELF = 446
_LANDLOCK_RULE_PATH_BENEATH = 1
_LANDLOCK_READ_FILE = 4
# Not all of /proc/self, which also shows the host's mounts and connections.
_OWN_PROC_FILES = ("cgroup", "maps", "stat", "statm", "status")

libc = ctypes.CDLL(None, use_errno=True)


def give_up() -> None:
    """Drops every capability for good, and ties the process's life to its parent's."""
    score = os.open("/proc/self/oom_score_adj", os.O_WRONLY)
    os.write(score, b"1000")
    os.close(score)
    lower_limit(resource.RLIMIT_CORE, 1)  # Unlike 0, 1 also stops dumps that go to a program.
    _call("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))
    die_with_parent()
    prctl(_PR_SET_NO_NEW_PRIVS, 1)


def die_with_parent() -> None:
    prctl(_PR_SET_PDEATHSIG, SIGKILL)


def open_pidfd(pid: int) -> int:
    return _call("syscall", _PIDFD_OPEN, pid, 0)


def signal_pidfd(pidfd: int, number: int) -> None:
    """Does nothing to a process that has ended."""
    libc.syscall(_PIDFD_SEND_SIGNAL, pidfd, number, None, 0)


def open_memory_file() -> int:
    return _call("memfd_create", b"program", _MFD_CLOEXEC)


def lower_limit(kind: int, limit: int) -> None:
    hard = resource.getrlimit(kind)[1]
    if hard != resource.RLIM_INFINITY:
        limit = min(limit, hard)
    resource.setrlimit(kind, (limit, limit))


def enforce_ruleset(ruleset: int) -> None:
    """Applies a Landlock ruleset, after adding the few files that describe this process."""
    for name in _OWN_PROC_FILES:
        try:
            # Left open: procfs would otherwise replace the inode that the rule is tied to.
            file = os.open(f"/proc/self/{name}", os.O_PATH)
        except FileNotFoundError:
            continue
        os.set_inheritable(file, True)
        rule = struct.pack("=Qi", _LANDLOCK_READ_FILE, file)
        _call("syscall", _LANDLOCK_ADD_RULE, ruleset, _LANDLOCK_RULE_PATH_BENEATH, rule, 0)
    _call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def load_filter(program: bytes) -> None:
    program = program.replace(struct.pack("I", PID_PLACEHOLDER), struct.pack("I", os.getpid()))
    code = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // _BPF_INSTRUCTION_BYTES, ctypes.addressof(code))
    prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, header)


def prctl(option: int, first: int, second: int | bytes = 0) -> None:
    _call("prctl", option, first, second, 0, 0)


def _call(name: str, *arguments: int | bytes) -> int:
    words = (ctypes.c_ulong(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(libc, name)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name} failed: {os.strerror(ctypes.get_errno())}")
    return result
