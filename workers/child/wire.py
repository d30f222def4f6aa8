"""Messages between a parent and its child: a JSON header, then opaque blobs. Never pickle."""

import json
import re
from typing import IO, Any

Json = dict[str, Any]
Blobs = dict[str, bytes]

MAX_HEADER_BYTES = 64 << 20
MAX_BLOB_BYTES = 2 << 30  # of one message's blobs together
MAX_BLOBS = 4096
# Names become parts of artifact keys, so none may leave its folder.
_BLOB_NAME = re.compile(r"\w[\w.-]{0,199}", re.ASCII)


def send(stream: IO[bytes], message: Json, blobs: Blobs) -> None:
    sizes = {name: len(blob) for name, blob in blobs.items()}
    header = json.dumps([message, sizes]).encode()
    stream.writelines([len(header).to_bytes(8), header, *blobs.values()])
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[Json, Blobs]:
    """The next message. Raises EOFError if the stream ends, ValueError if it is malformed."""
    length = int.from_bytes(_read(stream, 8))
    if length > MAX_HEADER_BYTES:
        raise ValueError(f"a header is over {MAX_HEADER_BYTES >> 20} MiB")
    try:
        header = json.loads(_read(stream, length))
    except RecursionError:
        raise ValueError("a header is nested too deeply") from None
    match header:
        case [dict(message), dict(sizes)] if all(map(_names_a_blob, sizes.items())):
            if len(sizes) > MAX_BLOBS or sum(sizes.values()) > MAX_BLOB_BYTES:
                raise ValueError(
                    f"a message is over {MAX_BLOB_BYTES >> 30} GiB or {MAX_BLOBS} blobs"
                )
            return message, {name: _read(stream, size) for name, size in sizes.items()}
    raise ValueError("a header is malformed")


def _names_a_blob(entry: tuple[str, object]) -> bool:
    name, size = entry
    return bool(_BLOB_NAME.fullmatch(name)) and isinstance(size, int) and size >= 0


def _read(stream: IO[bytes], size: int) -> bytes:
    content = stream.read(size)
    if len(content) < size:
        raise EOFError
    return content
