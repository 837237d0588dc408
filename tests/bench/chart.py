"""A bar chart of ratios, as SVG. It has its own background, to be legible on a dark page too."""
import itertools
import math
from xml.sax.saxutils import escape

WIDTH = 760
LEFT = 270
RIGHT = WIDTH - 50
TOP = 64
BAR = 14
GAP = 9
COLOURS = ["#1f6feb", "#d4842a", "#8c959f", "#2da44e", "#8250df"]
INK = "#24292f"


def text(x, y, words, anchor="start", weight="normal", size=13):
    return (f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-weight="{weight}" font-size="{size}">'
            f'{escape(words)}</text>')


def box(x, y, width, height, colour):
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{height}" fill="{colour}"/>'


def legend(names):
    x = LEFT
    for name, colour in zip(names, itertools.cycle(COLOURS)):
        yield box(x, 39, 11, 11, colour)
        yield text(x + 16, 49, name)
        x += 36 + 8 * len(name)


def grid(limit, unit, bottom):
    for times in sorted({1, *range(0, limit + 1, math.ceil(limit / 8))}):
        yield box(LEFT + times * unit, TOP - 5, 1, bottom - TOP + 5, "#6e7781" if times == 1 else "#e1e4e8")
        yield text(LEFT + times * unit, bottom + 15, f"{times}x", "middle", size=11)


def bars(y, title, ratios, unit, weight):
    yield text(LEFT - 10, y + len(ratios) * BAR / 2 + 4, title, "end", weight)
    for ratio, colour in zip(ratios, itertools.cycle(COLOURS)):
        yield box(LEFT, y, ratio * unit, BAR - 1, colour)
        yield text(LEFT + max(ratio, 1) * unit + 5, y + BAR - 3, f"{ratio:.2f}", weight=weight, size=11)
        y += BAR


def draw(heading, names, rows):
    """`rows` has a ratio for each name under each title. The last row is the summary."""
    limit = math.ceil(max(map(max, rows.values())))
    unit = (RIGHT - LEFT) / limit
    pitch = len(names) * BAR + GAP
    bottom = TOP + len(rows) * pitch
    parts = [box(0, 0, WIDTH, bottom + 28, "#fff"), text(LEFT, 25, heading, weight="bold", size=14), *legend(names),
             *grid(limit, unit, bottom)]
    for index, (title, ratios) in enumerate(rows.items()):
        parts += bars(TOP + index * pitch, title, ratios, unit, "bold" if index == len(rows) - 1 else "normal")
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}" '
                      f'viewBox="0 0 {WIDTH} {bottom + 28}" font-family="Helvetica, Arial, sans-serif" fill="{INK}">',
                      f"<title>{escape(heading)}</title>", *parts, "</svg>\n"])
