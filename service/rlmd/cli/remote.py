"""Calling a running service from the command line."""

from typing import Any

import httpx

from rlmd.errors import RequestError, SetupError
from rlmd.keys import read_default_key
from rlmd.settings import load_settings


def call(url: str, method: str, path: str, **request: Any) -> httpx.Response:
    settings = load_settings()
    if not (key := read_default_key(settings)):
        raise SetupError("Set RLMD_API_KEY, or RLMD_DATA_DIR to the service's data folder.")
    headers = {"Authorization": f"Bearer {key}"}
    try:
        response = httpx.request(
            method, url.rstrip("/") + path, headers=headers, timeout=90, **request
        )
    except httpx.HTTPError as error:
        raise SetupError(f"Start the service or set --url: {url} gave {error!r}.") from None
    if response.is_error:
        is_problem = "problem+json" in response.headers.get("content-type", "")
        raise RequestError(
            response.json()["detail"] if is_problem else f"HTTP {response.status_code}"
        )
    return response
