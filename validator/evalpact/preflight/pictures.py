"""Plain PNG images for probes."""

import os
import struct
import zlib

from evalpact.rig import Image

SIDE = 448
COLOURS = {"red": (220, 0, 0), "green": (0, 170, 0), "blue": (0, 0, 220), "yellow": (250, 230, 0)}


def picture(colour: str, padding: int = 0) -> Image:
    """A square of one colour. `padding` adds bytes and no pixels."""
    row = b"\x00" + bytes(COLOURS[colour]) * SIDE
    chunks = (
        (b"IHDR", struct.pack(">IIBBBBB", SIDE, SIDE, 8, 2, 0, 0, 0)),
        # Some routes count an image that they have seen only once.
        (b"tEXt", b"Comment\x00" + os.urandom(4 + padding // 2).hex().encode()),
        (b"IDAT", zlib.compress(row * SIDE, 9)),
        (b"IEND", b""),
    )
    body = b"".join(
        struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        for kind, data in chunks
    )
    return Image("image/png", b"\x89PNG\r\n\x1a\n" + body)
