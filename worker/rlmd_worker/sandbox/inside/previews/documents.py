"""Previews of PDFs, images and plain text."""

import itertools
from pathlib import Path
from typing import Any

import charset_normalizer
import pypdfium2
from PIL import Image

PAGES_EXAMINED = 500
OUTLINE_ENTRIES = 25
# A scan often carries a page number or a stamp as real text.
FEWEST_CHARACTERS = 12
TEXT_SAMPLE_BYTES = 65_536


def preview_pdf(file: Path, budget: int) -> dict[str, Any]:
    document = pypdfium2.PdfDocument(file)
    examined = min(len(document), PAGES_EXAMINED)
    texts = [document[n].get_textpage().get_text_bounded().strip() for n in range(examined)]
    lines = [f"PDF; pages: {len(document)}. Read it with pdfplumber.open(path)."]
    if examined < len(document):
        lines.append(f"Only the first {examined} pages were examined.")
    if blank := [number for number, text in enumerate(texts, 1) if len(text) < FEWEST_CHARACTERS]:
        lines.append(f"Pages with no text to extract (scans or blank): {_spans(blank)[:300]}.")
    outline = [
        f"{'  ' * entry.level}{entry.get_title()[:80]}{_page_of(entry)}"
        for entry in itertools.islice(document.get_toc(max_depth=2), OUTLINE_ENTRIES)
    ]
    if outline:
        lines.append("\n".join(["Outline:", *outline])[: budget // 2])
    first = next((n for n, text in enumerate(texts) if len(text) >= FEWEST_CHARACTERS), None)
    if first is not None:
        lines.append(f"Page {first + 1} starts:\n" + texts[first].replace("\r\n", "\n")[:1200])
    return {"text": "\n".join(lines)}


def preview_image(file: Path, budget: int) -> dict[str, Any]:
    with Image.open(file) as image:
        return {"text": f"{image.format} image, {image.width} by {image.height} pixels."}


def preview_text(file: Path, budget: int) -> dict[str, Any]:
    with file.open("rb") as stream:
        sample = stream.read(TEXT_SAMPLE_BYTES)
    size = file.stat().st_size
    # Ending at a space or line break keeps the last character whole.
    whole = sample if size == len(sample) else sample[: max(map(sample.rfind, b" \n")) & ~1]
    match = charset_normalizer.from_bytes(whole).best()
    if match is None:
        return {"text": f"No preview, as it is not text. It starts with {sample[:16]!r}."}
    text = str(match)
    count = len(text.splitlines())
    lines = (
        f"{count:,}" if size == len(sample) else f"about {count * size // len(sample):,} (estimate)"
    )
    lead = f"Text in {match.encoding}; lines: {lines}. "
    room = min(budget - len(lead) - 20, 1500)
    return {
        "text": lead
        + (f"All of it:\n{text}" if len(text) <= room else f"It starts:\n{text[:room]}")
    }


def _page_of(entry: Any) -> str:
    destination = entry.get_dest()
    index = destination.get_index() if destination else None
    return "" if index is None else f" (p. {index + 1})"


def _spans(numbers: list[int]) -> str:
    runs = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)
