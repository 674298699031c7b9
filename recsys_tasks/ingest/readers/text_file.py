"""Reads a text file as blocks of whole lines, converted to UTF-8 with LF line ends."""

from codecs import BOM_UTF8, lookup
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from recsys_tasks.errors import InputError
from recsys_tasks.ingest.readers.encodings import detect_encoding

BLOCK_BYTES = 8 << 20
MAX_LINE_BYTES = 1 << 20


class TextFile:
    """A text file with its encoding, which is detected if none is given."""

    def __init__(self, name: str, path: Path, encoding: str | None) -> None:
        self.name = name
        self.path = path
        self.encoding = lookup(encoding or detect_encoding(path)).name

    def iter_blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Yield blocks of about `size` bytes, each ending with a line end outside quotes."""
        try:
            with self._open() as file:
                while block := _encode_utf8(file.read(size or BLOCK_BYTES)):
                    block = block.removeprefix(BOM_UTF8) + self._read_row_remainder(file, block)
                    block = block.replace(b"\r\n", b"\n") if b"\r" in block else block
                    if not block.isascii():
                        block.decode()  # Raises UnicodeDecodeError for invalid UTF-8.
                    yield block if block.endswith(b"\n") else block + b"\n"
        except UnicodeError:
            raise self._create_decoding_error() from None

    def has_final_newline(self) -> bool:
        with self.path.open("rb") as file:
            file.seek(max(self.path.stat().st_size - 2, 0))
            return file.read().rstrip(b"\0").endswith((b"\n", b"\r"))

    def _open(self) -> IO:
        with self.path.open(encoding=self.encoding, newline="") as file:
            head = file.read(1 << 15).replace("\r\n", "\n")
        # A lone CR is a line end only if the file has many. Otherwise it is part of a field.
        if head.count("\r") * 2 > head.count("\n"):
            return self.path.open(encoding=self.encoding)
        if self.encoding == "utf-8":
            return self.path.open("rb")
        return self.path.open(encoding=self.encoding, newline="\n")

    def _read_row_remainder(self, file: IO, block: bytes) -> bytes:
        """Return the bytes from `block` to the next unquoted newline, up to MAX_LINE_BYTES."""
        remainder = bytearray()
        quote_count = block.count(b'"') if b'"' in block else 0
        while len(remainder) < MAX_LINE_BYTES and (
            line := _encode_utf8(file.readline(MAX_LINE_BYTES + 1))
        ):
            if len(line) > MAX_LINE_BYTES:
                raise InputError(
                    f"{self.name} has a line of more than {MAX_LINE_BYTES:,} bytes, "
                    "which is the limit."
                )
            remainder += line
            if (quote_count := quote_count + line.count(b'"')) % 2 == 0:
                break
        return bytes(remainder)

    def _create_decoding_error(self) -> InputError:
        return InputError(
            f"{self.name} is not valid {self.encoding} text. It may mix encodings, or be binary. "
            "Save it as UTF-8, set `encoding` under [input] to the one that it was written in, "
            "or list it in `ignore` there."
        )


def _encode_utf8(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text
