import hashlib
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlmd.admission.roots import Roots
from rlmd.contract.locations import Location
from rlmd.contract.sources import Publication
from rlmd.errors import Invalid, SourceError
from rlmd.settings import Settings
from rlmd_worker.sources.publishing import publish
from rlmd_worker.sources.storage import Storage

NAMES = st.text("aZ9 %#?@é.+=", min_size=1, max_size=6).filter(lambda name: name not in (".", ".."))


@given(NAMES, st.lists(NAMES, max_size=3))
def test_both_spellings_of_a_onelake_url_are_one_place(workspace, parts):
    path = "/".join(map(quote, [workspace, *parts]))
    location = Location.of_url(f"https://OneLake.blob.fabric.microsoft.com/{path}")
    assert (location.container, list(location.parts)) == (workspace, parts)
    assert Location.of_url(str(location)) == location


@pytest.mark.parametrize(
    "url",
    [
        "https://example.test/a",
        "http://onelake.dfs.fabric.microsoft.com/w/a",
        "https://onelake.dfs.fabric.microsoft.com.example.test/w/a",
        "https://onelake.dfs.fabric.microsoft.com/w/a/../b",
        "https://onelake.dfs.fabric.microsoft.com/w/a?sig=1",
        "abfss://onelake.dfs.fabric.microsoft.com/a",
        "s3://key:secret@bucket/a",
    ],
)
def test_other_urls_are_refused(url):
    with pytest.raises(Invalid):
        Location.of_url(url)


@pytest.mark.parametrize("url", ["s3://bucket/a", "abfss://w@onelake.dfs.fabric.microsoft.com/a"])
def test_no_client_is_built_without_a_credential(url):
    settings = Settings()
    storage = Storage(Roots(settings, "default"), settings.tenants["default"])
    with pytest.raises(SourceError, match="credential"):
        storage.delta_options(Location.of_url(url))


def test_a_resume_does_not_copy_again_and_a_latecomer_is_not_overwritten(tmp_path):
    settings = Settings(roots=[str(tmp_path)])
    storage = Storage(Roots(settings, "default"), settings.tenants["default"])
    (content := tmp_path / "content").write_text("ours")
    target, digest = tmp_path / "out/a", hashlib.sha256(b"ours").hexdigest()
    facts = {"path": str(target), "name": "a", "size": 4, "sha256": digest, "artifact": "a"}
    publish(storage, Publication(**facts, overwrite=True), content, resumed=False)
    first = target.stat().st_ino
    publish(storage, Publication(**facts, overwrite=True), content, resumed=True)
    assert target.stat().st_ino == first
    target.write_text("theirs")
    with pytest.raises(SourceError, match="appeared"):
        publish(storage, Publication(**facts, overwrite=False), content, resumed=True)
    assert [path.read_text() for path in target.parent.iterdir()] == ["theirs"]
