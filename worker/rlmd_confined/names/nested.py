"""Nested model calls and child runs, as code sees them."""

import asyncio
import base64
import io
import operator
import os
import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from rlmd_confined.cell import host, open_files
from rlmd_confined.cell.convert import to_json
from rlmd_formats.registry import IMAGE, format_of

LONGEST_SIDE = 2000


def llm_query(prompt: Any) -> str:
    """Ask a model. The prompt is text, or a list of texts and images."""
    reply: str = _start(prompt).result()
    return reply


def llm_query_batched(prompts: Iterable[Any]) -> list[Any]:
    """Ask many at once. The replies are in order, with a CallError in place of any that failed."""
    if isinstance(prompts, str):
        raise TypeError("llm_query_batched takes a list of prompts.")
    return _gathered([_start(prompt) for prompt in prompts])


def predict_sync(signature: Any, instructions: str | None = None, **fields: Any) -> Any:
    """Call a model through a DSPy signature, such as "text -> topics: list[str]"."""
    import dspy

    signature = signature_of(signature, instructions)
    if fields.keys() != signature.input_fields.keys():
        raise TypeError(f"The signature's inputs are {list(signature.input_fields)}.")
    images: list[str] = []
    values = {name: without_images(value, images) for name, value in fields.items()}
    for name in fields:
        if values[name] is not fields[name]:  # It held images, and now holds their numbers.
            signature = signature.with_updated_fields(name, type_=Any)
    adapter = dspy.ChatAdapter()
    prompt = adapter.format(signature, [], values)
    messages: list[dict[str, Any]] = [{"role": "system", "content": prompt.system}]
    for message in prompt.messages:
        messages.append({"role": message.role, "content": "".join(p.text for p in message.parts)})
    messages[-1]["images"] = images
    return dspy.Prediction(**adapter.parse(signature, host.call("llm_query", messages=messages)))


def signature_of(signature: Any, instructions: str | None) -> Any:
    import dspy

    signature = dspy.ensure_signature(signature)
    return signature.with_instructions(instructions) if instructions else signature


async def predict(signature: Any, instructions: str | None = None, **fields: Any) -> Any:
    """`predict_sync`, for `await` and `asyncio.gather`."""
    import dspy  # noqa: F401  (once, before the threads)

    done: Future[Any] = Future()

    def work() -> None:
        try:
            done.set_result(predict_sync(signature, instructions, **fields))
        except Exception as error:
            done.set_exception(error)

    # asyncio's own executor has only a few threads.
    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(done)


def decompose(question: str, max_parts: int = 4) -> list[str]:
    """Split a research question into at most `max_parts` that can be answered apart."""
    reply = llm_query(
        f"Split the question below into at most {max_parts} questions that can each be answered "
        "alone and that together answer it. Use fewer if fewer will do. Reply with one on each "
        f"line, and nothing else.\n\n{question}"
    )
    parts = (re.sub(r"^\s*(?:[-*•]|\d+[.)])\s+", "", line).strip() for line in reply.splitlines())
    return [part for part in parts if part][:max_parts] or [question]


def delegation(name: str, folder: Path, connections: dict[int, Any]) -> Callable[..., Any]:
    """`spawn_subagent`, or an agent. `connections` holds each one's handle, by its `id`."""

    def handed(value: Any) -> Any:
        if isinstance(value, Path):
            return {"$file": os.path.relpath(value, folder)}
        if isinstance(value, dict):
            return {key: handed(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [handed(item) for item in value]
        return connections.get(id(value), value)

    def start(task: str, inputs: Any = None, outputs: Any = None, **options: Any) -> Future[Any]:
        if isinstance(outputs, dict):
            outputs = {key: _type_name(kind) for key, kind in outputs.items()}
        open_files.flush()
        request = {"task": task, "inputs": handed(inputs or {}), "outputs": outputs, **options}
        return host.start(name, **to_json(request, folder))

    def spawn(task: str | list[dict[str, Any]], *arguments: Any, **options: Any) -> Any:
        if isinstance(task, list):
            return _gathered([start(**each) for each in task])
        return start(task, *arguments, **options).result()

    return spawn


def _type_name(kind: Any) -> Any:
    if isinstance(kind, str | dict):
        return kind
    return kind.__name__ if isinstance(kind, type) else str(kind)


def _start(prompt: Any) -> Future[Any]:
    images: list[str] = []
    parts = without_images(prompt if isinstance(prompt, list | tuple) else [prompt], images)
    if not all(isinstance(part, str) for part in parts):
        raise TypeError("A prompt is text, or a list of texts and images.")
    message = {"role": "user", "content": "\n".join(parts), "images": images}
    return host.start("llm_query", messages=[message])


def _gathered(calls: list[Future[Any]]) -> list[Any]:
    results = [call.exception() or call.result() for call in calls]
    if failed := [n for n, result in enumerate(results) if isinstance(result, host.CallError)]:
        print(f"{len(failed)} of {len(calls)} failed, at {failed[:20]}:", results[failed[0]])
    return results


def without_images(value: Any, images: list[str]) -> Any:
    """Moves each image to `images`, and leaves its number in its place."""
    if isinstance(value, list | tuple):
        items = [without_images(item, images) for item in value]
        return value if all(map(operator.is_, items, value)) else items
    if isinstance(value, Path) and format_of(value.name) is IMAGE:
        value = Image.open(value)
    elif isinstance(value, bytes):
        value = Image.open(io.BytesIO(value))
    elif type(value).__name__ == "PageImage":  # From pdfplumber.
        value = value.annotated
    if isinstance(value, Image.Image):
        picture, buffer = _as_seen(value), io.BytesIO()
        picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        picture.save(buffer, "PNG")
        images.append(f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}")
    elif type(value).__name__ == "Image" and hasattr(value, "url"):  # From dspy.
        images.append(value.url)
    else:
        return value
    return f"[image {len(images)}]"


def _as_seen(image: Image.Image) -> Image.Image:
    """Upright and on white, as a viewer shows it. Under transparent pixels there is often black."""
    upright = ImageOps.exif_transpose(image)
    if upright.has_transparency_data:
        white = Image.new("RGBA", upright.size, "white")
        upright = Image.alpha_composite(white, upright.convert("RGBA"))
    return upright.convert("RGB")
