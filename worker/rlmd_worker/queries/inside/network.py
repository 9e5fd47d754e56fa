"""The confinement of a query that reads remote tables: a sandbox's, plus outgoing connections."""

import errno
import os
import socket
import tempfile
from pathlib import Path

import pyseccomp as seccomp

from rlmd_worker.sandbox.inside import file_rules, syscall_rules
from rlmd_worker.sandbox.inside.confinement import Confinement

_CALLS = ("connect", "setsockopt", "sendmsg", "sendmmsg", "recvmsg")
_FILES = """
    /etc/hosts /etc/host.conf /etc/resolv.conf /etc/nsswitch.conf /etc/gai.conf
    /etc/ssl/certs /etc/ssl/cert.pem /etc/pki/tls/certs /etc/pki/ca-trust
    /usr/share/ca-certificates /usr/local/share/ca-certificates
"""


class _NetworkedFilter(syscall_rules.Filter):
    def __init__(self, *, allow_truncate: bool) -> None:
        rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.ENOSYS))
        for action, name, *conditions in syscall_rules._rules(allow_truncate):
            is_known = seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0
            if is_known and name not in ("socket", *_CALLS):
                rules.add_rule(action, name, *conditions)
        for name in _CALLS:
            rules.add_rule(seccomp.ALLOW, name)
        for family in (socket.AF_INET, socket.AF_INET6):
            rules.add_rule(seccomp.ALLOW, "socket", seccomp.Arg(0, seccomp.EQ, family))
        with tempfile.TemporaryFile() as file:
            rules.export_bpf(file)
            file.seek(0)
            self._program = file.read()


class NetworkedConfinement(Confinement):
    def __init__(self) -> None:
        super().__init__()
        self._filter = _NetworkedFilter(allow_truncate=self._abi >= file_rules.TRUNCATE_ABI)


def network_files() -> list[Path]:
    """What resolving a name and checking a certificate read."""
    chosen = [os.environ.get("SSL_CERT_FILE", ""), *os.environ.get("SSL_CERT_DIR", "").split(":")]
    return [Path(name) for name in (*_FILES.split(), *chosen) if os.access(name, os.R_OK)]
