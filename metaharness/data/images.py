"""Finds the image files that structured inputs name, and puts them into a request in place of their paths."""

import base64
import mimetypes
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from metaharness.data.dataset import Dataset, Item
from metaharness.errors import Rejected, UserError
from metaharness.harness.values import leaves_of

_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_URL_STARTS = ("data:", "http://", "https://")


def with_images_found(item: Item, folders: Sequence[Path]) -> Item:
    """Note the image files that an example's input names. A relative path is looked for in each of the folders."""
    images = {}
    for path in _paths_in(item):
        files = [folder / path for folder in folders if os.path.isfile(folder / path)]
        if files:
            images[path] = files[0].absolute()
    return replace(item, images=images) if images else item


def dataset_with_images(dataset: Dataset, folders: Sequence[Path]) -> Dataset:
    """Note the image files that each example names, and add a warning if some of them are not there."""
    if not dataset.has_json_inputs:
        return dataset
    splits = {name: [with_images_found(item, folders) for item in items] for name, items in dataset.splits.items()}
    missing = [path for items in splits.values() for item in items for path in _paths_in(item) - item.images.keys()]
    notes = list(dataset.notes)
    if missing:
        notes.append(f"Warning: {len(missing)} image(s) that inputs name are not there, such as {min(missing)[:80]!r}.")
    with_images = [item for item in splits.get("search", ()) if item.images and item.target]
    revealing = [item for item in with_images if item.target.casefold() in " ".join(item.images).casefold()]
    if len(revealing) > 0.9 * len(with_images):
        notes.append("Warning: the images' paths hold their targets, and a harness can read a path. Rename the files.")
    training_images = {path: file for item in splits.get("train", ()) for path, file in item.images.items()}
    return replace(dataset, splits=splits, notes=notes, training_images=training_images)


def names_image_files(messages: Sequence[Mapping[str, Any]]) -> bool:
    contents = [message.get("content") for message in messages]
    return any(_path_of(part) for content in contents if isinstance(content, list) for part in content)


def with_files_inlined(messages: Sequence[dict[str, Any]], images: Mapping[str, Path]) -> list[dict[str, Any]]:
    """Return messages in which each image's path is replaced by its content. Only `images` may be named."""

    def inlined(part: dict[str, Any]) -> dict[str, Any]:
        path = _path_of(part)
        if path is None:
            return part
        if path not in images:
            raise Rejected(f"{path[:80]!r} is no image of this input, nor of a training input")
        return part | {"image_url": part["image_url"] | {"url": _data_url(images[path])}}

    result = []
    for message in messages:
        if isinstance(message.get("content"), list):
            message = message | {"content": [inlined(part) for part in message["content"]]}
        result.append(message)
    return result


def _paths_in(item: Item) -> set[str]:
    if not item.input_is_json:
        return set()
    texts = [leaf for leaf in leaves_of(item.input_value) if isinstance(leaf, str) and "\n" not in leaf]
    return {text for text in texts if text.lower().endswith(_SUFFIXES) and not text.startswith(_URL_STARTS)}


def _path_of(part: Mapping[str, Any]) -> str | None:
    url: str = (part.get("image_url") or {}).get("url", "")
    return url if url and not url.startswith(_URL_STARTS) else None


def _data_url(file: Path) -> str:
    try:
        content = base64.b64encode(file.read_bytes()).decode()
    except OSError as error:
        raise UserError(f"The image {file} cannot be read ({error.strerror}): restore it.") from error
    media_type, _ = mimetypes.guess_type(file)
    return f"data:{media_type or 'image/webp'};base64,{content}"  # Python 3.11 does not know WebP.
