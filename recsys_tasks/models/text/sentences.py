"""Sentence vectors from a pretrained model, through ONNX Runtime, cached by text."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4

import numpy as np
import polars as pl

from recsys_tasks.common import extras, files, serialization
from recsys_tasks.common.resource_limits import get_cpu_count
from recsys_tasks.common.serialization import digest
from recsys_tasks.data import ids
from recsys_tasks.data import matrices as mx
from recsys_tasks.errors import InputError, TransientError

log = logging.getLogger(__name__)
TEXTS_PER_BATCH, MAX_TOKENS = 32, 256
SAVE_EVERY = 10_000  # texts; an interrupted run then resumes from the cache


def embed(texts: pl.Series, model: str, cache: Path | None) -> tuple[np.ndarray, int]:
    """Returns unit vectors of shape (texts, dimensions), and how many texts had to be embedded."""
    keys = pl.Series([digest(text) for text in texts], dtype=pl.String)
    directory = cache and cache / "sentences" / _model_key(model)
    parts = _read_cache(directory) if directory else []
    cached_keys = pl.concat([keys.clear(), *(part["key"] for part in parts)])
    new = pl.DataFrame({"key": keys, "text": texts}).filter(
        ~pl.col("key").is_in(cached_keys.implode())
    )
    # Sorting by length means that a batch needs little padding.
    new = new.unique("key").sort(pl.col("text").str.len_chars(), "key")
    encode = _encoder(model) if new.height else None
    for number, chunk in enumerate(new.iter_slices(SAVE_EVERY)):
        assert encode
        log.debug("embedding: %d of %d texts", number * SAVE_EVERY, new.height)
        vectors = np.vstack(
            [encode(batch["text"].to_list()) for batch in chunk.iter_slices(TEXTS_PER_BATCH)]
        )
        parts.append(pl.DataFrame({"key": chunk["key"], "vector": vectors}))
        if directory:
            directory.mkdir(parents=True, exist_ok=True)
            parts[-1].write_parquet(draft := directory / f"{uuid4().hex}.draft")
            files.replace(draft, draft.with_suffix(".parquet"))
    table = pl.concat(parts).unique("key", keep="first", maintain_order=True)
    return table["vector"].to_numpy()[ids.positions(table["key"], keys)], new.height


def _read_cache(directory: Path) -> list[pl.DataFrame]:
    """Reads the cached vectors' files, and deletes those that are unreadable."""
    parts = []
    for path in files.list_matching(directory, files.PART_NAME):
        try:
            parts.append(pl.read_parquet(path, glob=False))
        except serialization.UNREADABLE:  # its texts are embedded again
            path.unlink()
    return parts


def _model_key(model: str) -> str:
    """Returns a cache key for a model.

    A folder's model may be replaced in place, so the key includes its files' sizes and times.
    """
    stamps = [
        f"{p.stat().st_size} {p.stat().st_mtime}" for p in sorted(Path(model).rglob("*.onnx"))
    ]
    return digest(model, *stamps)


def _encoder(model: str) -> Callable[[list[str]], np.ndarray]:
    """Loads the model, and returns a function from texts to mean-pooled unit vectors."""
    extras.require("semantic", "A sentence model")
    import onnxruntime
    from tokenizers import Padding, Tokenizer, Truncation

    onnxruntime.disable_telemetry_events()
    tokenizer = Tokenizer.from_file(str(_fetch(model, "tokenizer.json")))
    tokenizer.truncation, tokenizer.padding = Truncation(MAX_TOKENS), Padding()
    compiled = tokenizer.compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = get_cpu_count(), 3
    session = onnxruntime.InferenceSession(
        _fetch(model, "onnx/model.onnx"), options, providers=["CPUExecutionProvider"]
    )

    def encode(texts: list[str]) -> np.ndarray:
        encodings = compiled.encode_batch(texts)
        inputs = {
            "input_ids": np.array([encoding.ids for encoding in encodings]),
            "attention_mask": (
                mask := np.array([encoding.attention_mask for encoding in encodings])
            ),
            "token_type_ids": np.array([encoding.type_ids for encoding in encodings]),
        }
        token_vectors = session.run(
            None, {arg.name: inputs[arg.name] for arg in session.get_inputs()}
        )[0]
        return mx.unit_rows((token_vectors * mask[:, :, None].astype(np.float32)).sum(axis=1))

    return encode


def _fetch(model: str, file: str) -> Path:
    """Returns the path of a model's file: in its folder, or from the hub's cache or the hub."""
    if (directory := Path(model)).is_dir():
        for path in directory / file, directory / Path(file).name:
            if path.is_file():
                return path
        raise InputError(f"The model folder {model} has no {file}.")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read on import
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        cached = hub.try_to_load_from_cache(model, file)
        return Path(cached if isinstance(cached, str) else hub.hf_hub_download(model, file))
    except errors.LocalEntryNotFoundError:
        raise TransientError(
            f"{file} of {model} could not be fetched from the model hub."
        ) from None
    except errors.HfHubHTTPError, ValueError:
        raise InputError(f"{model} is neither a folder nor a hub model with {file}.") from None
