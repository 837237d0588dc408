"""A local page is rendered, script and all, and the screenshot has its colours."""
import struct
import subprocess
import zlib
from pathlib import Path


def first_row(png):
    """The top row of an 8-bit PNG image, as (red, green, blue)."""
    chunks, position = {}, 8
    while position < len(png):
        length, kind = struct.unpack_from(">I4s", png, position)
        chunks[kind] = chunks.get(kind, b"") + png[position + 8:position + 8 + length]
        position += length + 12
    width, _, _, colour_type = struct.unpack_from(">IIBB", chunks[b"IHDR"])
    step = {2: 3, 6: 4}[colour_type]
    row_filter, *row = zlib.decompress(chunks[b"IDAT"])[:1 + width * step]
    # With no row above, each filter adds all, half or none of the pixel to the left.
    share = (0, 1, 0, 0.5, 1)[row_filter]
    for index in range(step, len(row)):
        row[index] = (row[index] + int(row[index - step] * share)) % 256
    return [tuple(row[index:index + 3]) for index in range(0, len(row), step)]


subprocess.run(["chromium", "--headless", "--no-sandbox", "--disable-background-networking",
                "--host-resolver-rules=MAP * ^NOTFOUND", "--window-size=640,480",
                "--screenshot=/work/page.png", "file:///work/page.html"], check=True)
row = first_row(Path("page.png").read_bytes())
assert row == [(255, 0, 0)] * 100 + [(0, 0, 255)] * 540, row
