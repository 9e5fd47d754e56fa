"""Streaming one file out of a multipart body. Starlette's reader would spool it to disk first."""

import re
from collections import deque
from collections.abc import AsyncIterator

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from rlmd.errors import Invalid, RequestError

MAX_NAME_BYTES = 255


class FilePart:
    """The part whose field is `file`. Await `name` first, then iterate `content`."""

    def __init__(self, content_type: str, body: AsyncIterator[bytes]) -> None:
        kind, options = parse_options_header(content_type)
        if kind.lower() != b"multipart/form-data" or not options.get(b"boundary"):
            raise Invalid("send it as multipart/form-data, as `curl -F file=@…` does", field="file")
        self._body = body
        self._chunks: deque[bytes] = deque()
        self._header = self._value = self._disposition = b""
        self._name: str | None = None
        self._inside = self._ended = False
        self._boundary = options[b"boundary"]
        self._parser: MultipartParser | None = None

    async def name(self) -> str:
        while self._name is None and await self._feed():
            pass
        if self._name is None:
            raise Invalid("the form has no such field", field="file")
        return self._name

    async def content(self) -> AsyncIterator[bytes]:
        while self._chunks or await self._feed():
            while self._chunks:
                yield self._chunks.popleft()
        if not self._ended:
            raise RequestError("The multipart body stops before its end.")

    async def _feed(self) -> bool:
        chunk = await anext(self._body, None)
        try:
            self._parser = self._parser or self._new_parser()
            self._parser.write(chunk or b"")
        except FormParserError:
            raise RequestError("The multipart body is malformed.") from None
        return chunk is not None

    def _new_parser(self) -> MultipartParser:
        return MultipartParser(
            self._boundary,
            {
                "on_header_field": self._on_header_field,
                "on_header_value": self._on_header_value,
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_headers_finished,
                "on_part_data": self._on_part_data,
                "on_end": self._on_end,
            },
        )

    def _on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = self._value
        self._header = self._value = b""

    def _on_headers_finished(self) -> None:
        _, options = parse_options_header(self._disposition)
        self._disposition, self._inside = b"", options.get(b"name") == b"file"
        if self._inside and self._name is not None:
            raise Invalid("send one file in each request", field="file")
        if self._inside:
            self._name = _file_name(options.get(b"filename", b""))

    def _on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._inside:
            self._chunks.append(data[start:end])

    def _on_end(self) -> None:
        self._ended = True


def _file_name(given: bytes) -> str:
    name = re.split(r"[/\\]", given.decode(errors="replace"))[-1]
    if name in ("", ".", "..") or re.search(r"[\x00-\x1f\x7f]", name):
        raise Invalid("needs a file name, without control characters", field="file")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise Invalid(f"has a name of more than {MAX_NAME_BYTES} bytes", field="file")
    return name
