import random

import pytest


def test_write_edit_read_and_list(bench):
    assert (
        bench.call("write_file", path="a/b.txt", content="é\ntwo\ntwo\n")["result"]["bytes"] == 11
    )
    assert "more than once" in bench.call("edit_file", path="a/b.txt", old="two", new="2")["error"]
    assert "not in it" in bench.call("edit_file", path="a/b.txt", old="six", new="6")["error"]
    bench.call("edit_file", path="a/b.txt", old="two", new="2", replace_all=True)
    window = bench.call("read_file", path="a/b.txt", line=2, max_lines=1)["result"]
    assert window == {"content": "2\n", "next": {"line": 3}}
    assert "only 3 lines" in bench.call("read_file", path="a/b.txt", line=9)["error"]
    assert bench.call("list_dir", max_entries=1)["result"] == {
        "entries": [{"name": "a", "type": "dir", "bytes": None}],
        "next": {"start": 1},
    }
    assert bench.call("list_dir", start=1)["result"] == {
        "entries": [{"name": "sales.csv", "type": "file", "bytes": 24}]
    }


def test_windows_add_up_to_the_file(bench):
    draw = random.Random(1)
    text = "\n".join("".join(draw.choices("aé ", k=k)) for k in (0, 2999, 5, 7000, 0, 3, 3000))
    (bench.folder / "text").write_text(text)
    read, place = "", {}
    while place is not None:
        window = bench.call("read_file", path="text", **place)["result"]
        assert 0 < len(window["content"]) <= 3000
        read, place = read + window["content"], window.get("next")
    assert read == text


def test_a_file_from_windows_keeps_its_mark_and_line_ends(bench):
    file = bench.folder / "notes.txt"
    file.write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n")
    shown = bench.call("read_file", path="notes.txt")["result"]["content"]
    assert shown == "one\ntwo\n"
    bench.call("edit_file", path="notes.txt", old=shown, new="1\n2\n")
    assert file.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\n"
    file.write_text("one", encoding="utf-16")
    assert "not UTF-8" in bench.call("read_file", path="notes.txt")["error"]


def test_inputs_are_read_only(bench):
    assert "north" in bench.call("read_file", path="sales.csv")["result"]["content"]
    assert "read-only input" in bench.call("write_file", path="sales.csv", content="")["error"]


@pytest.mark.parametrize("path", ["link/outside", "../../../../outside"])
def test_they_are_held_to_the_folder(bench, path):
    (bench.root / "outside").write_text("text")
    (bench.folder / "link").symlink_to(bench.root)
    for name, arguments in (
        ("read_file", {"path": path}),
        ("write_file", {"path": path, "content": ""}),
        ("edit_file", {"path": path, "old": "text", "new": ""}),
        ("list_dir", {"path": path.rpartition("/")[0]}),
    ):
        assert "outside the working folder" in bench.call(name, **arguments)["error"]
