"""Confines and starts one program, and ends all its processes afterwards.

Its arguments are `CHANNEL RULESET FILTER DATA_BYTES FILE_BYTES COMMAND...`, and the first three are
descriptors. CHANNEL is a socket to the worker, which gets the program's process id and then its
exit code. When the worker hangs up, or dies, the program is ended.
"""

import os
import resource
import select
import sys

from . import privileges
from .privileges import SIGKILL, libc

_SIGPIPE, _SIGXFSZ = 13, 25  # The `signal` module is slow to import.
_PR_SET_CHILD_SUBREAPER = 36
_MAX_FILTER_BYTES = 2**16
_CANNOT_START = 127


def main() -> None:
    channel, ruleset, filter_file, data_bytes, file_bytes = map(int, sys.argv[1:6])
    command = sys.argv[6:]
    for descriptor in (channel, ruleset, filter_file):
        os.set_inheritable(descriptor, False)
    privileges.prctl(_PR_SET_CHILD_SUBREAPER, 1)
    program = os.fork()
    if program == 0:
        try:
            os.setpgid(0, 0)
            privileges.give_up()
            for number in (_SIGPIPE, _SIGXFSZ):
                libc.signal(number, None)  # The program would otherwise ignore them, like Python.
            privileges.lower_limit(resource.RLIMIT_FSIZE, file_bytes)
            privileges.lower_limit(resource.RLIMIT_DATA, data_bytes)
            os.write(channel, b"%d\n" % os.getpid())
            privileges.enforce_ruleset(ruleset)
            privileges.load_filter(os.pread(filter_file, _MAX_FILTER_BYTES, 0))
            os.execv(command[0], command)
        except OSError as error:
            os.write(2, f"{command[0]} cannot be started: {error.strerror}".encode())
        finally:
            os._exit(_CANNOT_START)
    try:
        # Not select, since the worker's descriptors keep their high numbers here.
        waiting = select.poll()
        for descriptor in (channel, privileges.open_pidfd(program)):
            waiting.register(descriptor, select.POLLIN)
        waiting.poll()
    finally:
        code = _end(program)
    os.write(channel, b"%d\n" % code)
    os._exit(0)


def _end(program: int) -> int:
    """No process can leave the program's group, and each orphan becomes a child of this one."""
    os.kill(program, SIGKILL)
    libc.killpg(program, SIGKILL)  # Fails, harmlessly, if it had not yet made its group.
    code = os.waitstatus_to_exitcode(os.waitpid(program, 0)[1])
    while libc.wait(None) > 0:
        pass
    return code
