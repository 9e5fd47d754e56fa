"""Local publishing: access is kept, kills leave nothing, and plain file systems are enough."""

import errno
import hashlib
import os
import shutil
import signal
import struct
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from rlmd.admission.roots import Roots
from rlmd.contract.sources import Publication
from rlmd.errors import SourceError
from rlmd.settings import Settings
from rlmd_worker.sources import placing
from rlmd_worker.sources.publishing import publish
from rlmd_worker.sources.storage import Storage

ACL = "system.posix_acl_access"
NOBODY = 65534
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give a file away.")


def refuse(*_, **__):
    raise OSError(errno.EOPNOTSUPP, "Operation not supported")


@pytest.fixture(params=["ext4", "smb", "nfs", "fuse"])
def file_system(request, monkeypatch):
    """Takes away the calls that each kind of mount lacks."""
    if request.param != "ext4":
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)  # Which cannot be opened to write.
    if request.param in ("smb", "fuse"):
        monkeypatch.setattr(os, "link", refuse)
    if request.param in ("nfs", "fuse"):
        monkeypatch.setattr(placing, "_rename_exclusively", lambda *_: False)
    return request.param


@pytest.fixture
def target(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out/a"


@pytest.fixture
def send(tmp_path, target):
    settings = Settings(roots=[str(tmp_path)])
    storage = Storage(Roots(settings, "default"), settings.tenants["default"])
    (content := tmp_path / "content").write_text("new")
    facts = {"path": str(target), "name": "a", "size": 3, "artifact": "a"}
    facts["sha256"] = hashlib.sha256(b"new").hexdigest()

    def send(overwrite, resumed=False):
        publish(storage, Publication(**facts, overwrite=overwrite), content, resumed)

    return send


def beside(target):
    return {path.name: path.read_text() for path in target.parent.iterdir()}


def readable_by(user):
    """The kernel's form of `u::rw,u:USER:r,g::-,m::r,o::-`."""
    entries = [(1, 6, -1), (2, 4, user), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def killed_in(owner, function, work):
    if (child := os.fork()) == 0:
        try:
            setattr(owner, function, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
            work()
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL


@contextmanager
def acting_as(user):
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)


def test_a_new_file_arrives_and_a_latecomer_stays(file_system, send, target, tmp_path):
    send(overwrite=False)
    assert beside(target) == {"a": "new"}
    assert target.stat().st_mode == (tmp_path / "content").stat().st_mode
    target.write_text("theirs")
    with pytest.raises(SourceError, match="appeared"):
        send(overwrite=False)
    assert beside(target) == {"a": "theirs"}


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode_and_owner(file_system, send, target, mode):
    target.write_text("old")
    target.chmod(mode)
    if os.geteuid() == 0:
        os.chown(target, 1234, 5678)
    old = target.stat()
    send(overwrite=True)
    new = target.stat()
    assert (new.st_mode, new.st_uid, new.st_gid) == (old.st_mode, old.st_uid, old.st_gid)
    assert beside(target) == {"a": "new"}


def test_a_replaced_file_keeps_its_acl_and_gains_none(file_system, send, target):
    target.write_text("old")
    try:
        os.setxattr(target.parent, "system.posix_acl_default", readable_by(1))
    except OSError:
        pytest.skip("This file system has no ACLs.")
    send(overwrite=True)
    assert ACL not in os.listxattr(target)
    os.setxattr(target, ACL, readable_by(2))
    send(overwrite=True)
    assert os.getxattr(target, ACL) == readable_by(2)


@as_root
def test_a_file_whose_owner_cannot_be_kept_is_not_replaced(file_system, target, monkeypatch):
    target.write_text("old")
    target.parent.chmod(0o777)
    monkeypatch.chdir(target.parent)  # The folders above it are root's alone.
    with acting_as(NOBODY), pytest.raises(SourceError, match=r"its owner \(0:0\)"):
        placing.place(Path("a"), Path("a"), True, "0" * 16)
    if file_system == "ext4":
        with acting_as(NOBODY), pytest.raises(SourceError, match="its owner"):
            placing.require_replaceable(Path("a"))
    assert (beside(target), target.stat().st_uid) == ({"a": "old"}, 0)


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_kill_in_mid_copy_leaves_nothing(file_system, send, target, overwrite):
    if overwrite:
        target.write_text("old")
    before = beside(target)
    killed_in(shutil, "copyfileobj", lambda: send(overwrite))
    assert beside(target).get("a") == before.get("a")
    if file_system == "ext4":
        assert beside(target) == before
    send(overwrite, resumed=True)
    assert beside(target) == {"a": "new"}


def test_a_resume_clears_up_after_a_kill_just_before_the_rename(file_system, send, target):
    target.write_text("old")
    killed_in(Path, "replace", lambda: send(True))
    send(overwrite=True, resumed=True)
    assert beside(target) == {"a": "new"}


def test_only_abandoned_drafts_are_cleared_by_other_runs(send, target):
    abandoned, in_use, users = (f".rlmd-{end}" for end in ("0" * 16, "1" * 32, "notes"))
    for name in (abandoned, in_use, users):
        target.with_name(name).touch()
    for name in (abandoned, users):
        os.utime(target.with_name(name), (0, time.time() - placing.ABANDONED_AFTER_S - 1))
    send(overwrite=False, resumed=True)
    assert beside(target).keys() == {"a", in_use, users}
