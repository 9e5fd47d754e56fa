"""What reaches an object store: only the tenant's own credential, and only whole files."""

import base64
import os
from contextlib import closing

import pytest

from harness.identity import ManagedIdentity
from harness.loopback import Answer, Loopback
from rlmd.admission.roots import Roots
from rlmd.contract.locations import Location
from rlmd.contract.sources import Publication
from rlmd.settings import Settings
from rlmd_worker.engine.ports import Stop
from rlmd_worker.outbound.credentials import tokens_of
from rlmd_worker.processes.queries import DeltaSource, Queries
from rlmd_worker.sources.publishing import publish
from rlmd_worker.sources.storage import Storage

KEY = base64.b64encode(b"the tenant's key").decode()
SIGNED = {
    "s3://bucket/t": "AWS4-HMAC-SHA256 Credential=tenant-id/",
    "abfss://box@keyed.dfs.core.windows.net/t": "SharedKey keyed:",
    "abfss://box@onelake.dfs.fabric.microsoft.com/t": "Bearer token-",
}


class EmptyStore(Loopback):
    def answer(self, asked):
        if asked.method == "PUT":
            return Answer(headers={"ETag": '"new"'})
        if "list-type" in asked.query:
            return Answer(b"<ListBucketResult></ListBucketResult>")
        if asked.query.get("comp") == "list":
            return Answer(b"<EnumerationResults><Blobs></Blobs></EnumerationResults>")
        return Answer(status=404)


@pytest.fixture
def store():
    with EmptyStore() as server:
        yield server


@pytest.fixture
def storage(store, monkeypatch):
    azure = {"credential": "managed_identity", "account_keys": {"keyed": KEY}}
    azure["endpoints"] = dict.fromkeys(["keyed", "onelake"], store.url)
    s3 = {"access_key_id": "tenant-id", "secret_access_key": "its secret", "endpoint": store.url}
    settings = Settings(tenants={"default": {"roots": list(SIGNED), "azure": azure, "s3": s3}})
    with ManagedIdentity() as identity:
        for name, value in identity.variables.items():
            monkeypatch.setenv(name, value)
        tokens_of.cache_clear()
        yield Storage(Roots(settings, "default"), settings.tenants["default"])
    tokens_of.cache_clear()


@pytest.fixture
def elsewhere(monkeypatch):
    """The operator's own store, with its variables set."""
    with EmptyStore() as server:
        secrets = "AZURE_STORAGE_TOKEN AZURE_STORAGE_SAS_KEY AWS_SESSION_TOKEN AWS_ACCESS_KEY_ID"
        places = "AWS_ENDPOINT_URL_S3 AWS_ENDPOINT_URL AZURE_STORAGE_ENDPOINT"
        variables = dict.fromkeys([*secrets.split(), "AWS_SSE_KMS_KEY_ID"], "operator")
        variables |= dict.fromkeys(places.split(), server.url)
        variables |= {"AWS_SERVER_SIDE_ENCRYPTION": "aws:kms", "AWS_REQUEST_PAYER": "true"}
        variables |= {"AZURE_SKIP_SIGNATURE": "true", "AWS_SKIP_SIGNATURE": "true"}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield server


def upload(storage, url, content, overwrite=True):
    facts = {"path": f"{url}/a", "name": "a", "size": 0, "sha256": "0" * 64, "artifact": "a"}
    publish(storage, Publication(**facts, overwrite=overwrite), content, resumed=False)


def assert_only_the_tenants(requests, url):
    assert requests
    for asked in requests:
        assert asked.headers["authorization"].startswith(SIGNED[url])
        assert "operator" not in str(asked) and "x-amz-request-payer" not in asked.headers


@pytest.mark.parametrize("url", SIGNED)
def test_the_workers_variables_do_not_reach_a_file(storage, store, elsewhere, tmp_path, url):
    (content := tmp_path / "content").write_text("new")
    upload(storage, url, content)
    assert elsewhere.asked == []
    assert_only_the_tenants(store.asked, url)
    assert os.environ["AWS_SESSION_TOKEN"] == "operator"  # A model may sign in with it.


def test_the_workers_variables_do_not_reach_a_table(storage, store, elsewhere, tmp_path):
    with closing(Queries(Settings(), tmp_path)) as queries:
        for url in SIGNED:
            store.asked.clear()
            table = DeltaSource(url, options=storage.delta_options(Location.of_url(url)))
            [refusal] = queries.inspect([table], Stop())
            assert "No table version found" in str(refusal)  # So deltalake itself has asked.
            assert_only_the_tenants(store.asked, url)
    assert elsewhere.asked == []


@pytest.mark.parametrize(("overwrite", "size"), [(False, 6 << 20), (True, 6 << 20), (True, 0)])
@pytest.mark.parametrize("url", SIGNED)
def test_an_upload_has_no_parts_to_leave_behind(storage, store, tmp_path, url, overwrite, size):
    (content := tmp_path / "content").write_bytes(bytes(size))
    upload(storage, url, content, overwrite)
    assert [(each.method, each.query, len(each.body)) for each in store.asked] == [
        ("PUT", {}, size)
    ]
    assert ("if-none-match" in store.asked[0].headers) != overwrite
