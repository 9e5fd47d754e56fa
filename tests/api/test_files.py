import asyncio
import hashlib
import uuid

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlmd.api.multipart import FilePart

FORM = {"Content-Type": "multipart/form-data; boundary=b"}
HEAD = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.txt"\r\n\r\n'


def stored(service):
    return {path for path in (service.data_dir / "store/files").rglob("*") if path.is_file()}


@pytest.mark.parametrize("content", [b"", b"a,b\r\n1,2\r\n"])
def test_a_file_is_stored_described_and_deleted(api, content):
    response = api.post("/files", files={"file": ("../données 1.csv", content)})
    upload = response.json()
    assert response.status_code == 201
    assert upload == {
        "created_by": "key:default",
        "id": upload["id"],
        "name": "données 1.csv",
        "size": len(content),
        "sha256": hashlib.sha256(content).hexdigest(),
    }
    assert api.get(response.headers["location"]).json() == upload
    assert api.delete(f"/files/{upload['id']}").status_code == 204
    assert api.get(f"/files/{upload['id']}").status_code == 404


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        ({}, b"plain", 422),
        (FORM, b"garbage", 422),
        (FORM, HEAD + b"cut short", 400),
        (FORM, HEAD.replace(b'"file"', b'"other"') + b"x\r\n--b--\r\n", 422),
        (FORM, HEAD.replace(b"a.txt", b"..") + b"x\r\n--b--\r\n", 422),
        (FORM, HEAD + b"x\r\n" + HEAD + b"y\r\n--b--\r\n", 422),
    ],
)
def test_a_bad_upload_leaves_nothing(service, api, headers, body, status):
    before = stored(service)
    assert api.post("/files", headers=headers, content=body).status_code == status
    assert stored(service) == before


@pytest.mark.slow
def test_a_repeated_upload_is_kept_if_the_first_has_been_deleted(api):
    request = {"files": {"file": ("a.csv", b"x\n1\n")}}
    request["headers"] = {"Idempotency-Key": uuid.uuid4().hex}
    first = api.post("/files", **request).json()["id"]
    api.delete(f"/files/{first}").raise_for_status()
    second, third = (api.post("/files", **request).json()["id"] for _ in "23")
    assert api.get(f"/files/{second}/content").content == b"x\n1\n"
    assert third == second


def test_an_upload_past_the_limit_leaves_nothing(service, api):
    before = stored(service)
    body = iter([HEAD, *[b"x" * 10**6] * 201, b"\r\n--b--\r\n"])
    assert api.post("/files", headers=FORM, content=body).status_code == 413
    assert stored(service) == before


@given(
    st.lists(st.sampled_from([b"\r\n", b"--", b"b", b"\0", b"x"])).map(b"".join), st.integers(1, 40)
)
def test_content_survives_any_chunking(content, size):
    request = httpx.Request("POST", "http://x", data={"a": "1"}, files={"file": ("f", content)})
    body = request.read()

    async def read():
        async def chunks():
            for start in range(0, len(body), size):
                yield body[start : start + size]

        part = FilePart(request.headers["content-type"], chunks())
        return await part.name(), b"".join([chunk async for chunk in part.content()])

    assert asyncio.run(read()) == ("f", content)
