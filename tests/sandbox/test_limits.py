import pytest

from rlmd_worker.processes import meter


@pytest.mark.parametrize(
    "step",
    [
        "kept.append(b'x' * 2**20)",
        "kept.append(m := mmap.mmap(-1, 2**20, mmap.MAP_PRIVATE)); m.write(b'x' * 2**20)",
        "kept.append(pl.int_range(10**6, eager=True))",
    ],
)
def test_a_runaway_is_stopped(open_box, step):
    box = open_box(memory_mb=64)
    result = box.run(f"import mmap, polars as pl\nprint('before')\nkept = []\nwhile True: {step}")
    assert (result.ending, result.output[:6]) == ("memory", "before")
    assert "64 MB" in result.error and not box.sandbox.alive


def test_an_absurd_allocation_is_an_error_that_keeps_variables(open_box):
    box = open_box(memory_mb=64)
    assert "MemoryError" in box.error("x = 1; bytearray(4 * 2**30)")
    assert box.ok("x") == "1"


def test_a_native_allocation_failure_counts_as_memory(open_box):
    result = open_box(memory_mb=64).run("import polars as pl; pl.int_range(10**9, eager=True)")
    assert result.ending == "memory"


@pytest.mark.parametrize(
    "code",
    [
        "mmap.mmap(-1, 2**20)",
        "assert ctypes.CDLL(None).memfd_create(b'm', 0) < 0; raise OSError(38, os.strerror(38))",
        "open('/dev/zero', 'r+b')",
        "assert ctypes.CDLL(None).shmget(0, 2**20, 0o600) < 0; raise OSError(38, os.strerror(38))",
    ],
)
def test_unmetered_memory_is_refused(box, code):
    assert "Hint: " in box.error(f"import ctypes, mmap, os\n{code}")


@pytest.mark.parametrize(
    "code",
    [
        "open('big', 'wb').write(chunk * 9)",
        "for i in range(9): open(f'part{i}', 'wb').write(chunk)",
        "for i in range(9): open(tempfile.mkstemp()[0], 'wb').write(chunk)",
        "kept = [tempfile.TemporaryFile() for _ in range(9)]\nfor f in kept: f.write(chunk)",
        "for i in range(9): open(f'sparse{i}', 'wb').truncate(2**20)",
        "for i in range(10**9): open(f'empty{i}', 'w')",
    ],
)
def test_the_disk_limit_holds(open_box, code):
    result = open_box(disk_mb=4).run(f"import tempfile\nchunk = b'x' * 2**20\n{code}")
    assert result.ending == "disk" and "4 MB" in result.error


def test_the_number_of_files_is_limited(open_box, monkeypatch):
    monkeypatch.setattr(meter, "MAX_FILES", 10)
    assert "over 10 files" in open_box().run("for i in range(11): open(str(i), 'w')").error


def test_limits_hold_between_cells(open_box, eventually):
    box = open_box(disk_mb=4)
    box.ok("""
        import threading
        def fill():
            for i in range(9): open(str(i), 'wb').write(b'x' * 2**20)
        threading.Timer(0.3, fill).start()
    """)
    eventually(lambda: not box.sandbox.alive)
    assert box.run("1").ending == "disk"


def test_folders_cannot_hide_from_the_meter(box):
    assert "OSError" in box.error("import os; os.mkdir('hidden', 0o300)")
    temp = box.temp
    result = box.run(f"os.chdir('{temp}')\nfor _ in range(2500): os.mkdir('d'); os.chdir('d')")
    assert result.ending == "disk"
    box.sandbox.close()
    assert not temp.exists()
