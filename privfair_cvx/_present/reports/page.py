"""One HTML page that fetches nothing. Every string that enters it is escaped here."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import Any

from privfair_cvx import __version__
from privfair_cvx._base.storage import PathLike, write_text
from privfair_cvx._base.threads import ignoring

MAX_ROWS = 200

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1b1b1b; background: #fff;
       max-width: 50rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.7rem; line-height: 1.2 }
h2 { font-size: 1.25rem; margin-top: 2.2rem; border-bottom: 1px solid #ccc }
h3 { font-size: 1.05rem; margin: 1.8rem 0 .4rem }
.lead, .warning { padding: .7rem 1rem; border-left: 4px solid #0072b2; background: #eef6fb }
.warning { border-color: #d55e00; background: #fdf1e8 }
.table { overflow-x: auto }
table { border-collapse: collapse; margin: .8rem 0; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .9rem .25rem 0; text-align: left; vertical-align: top;
         border-bottom: 1px solid #e2e2e2 }
li { margin: .35rem 0 }
figure { margin: 1.2rem 0; break-inside: avoid }
svg { max-width: 100%; height: auto }
figcaption, footer { color: #555; font-size: .9rem }
footer { margin-top: 3rem }
"""
# Text stays text, which the browser can search and draw in any script, and ids repeat run to run.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "privfair", "svg.image_inline": True}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


class Page:
    """A page under construction."""

    def __init__(self, title: str) -> None:
        self._title, self._parts = title, [_element("h1", title)]

    def heading(self, text: str, level: int = 2) -> None:
        self._parts.append(_element(f"h{level}", text))

    def paragraph(self, text: str, kind: str = "") -> None:
        """`kind` is `"lead"` or `"warning"` for a paragraph that must not be missed."""
        self._parts.append(_element("p", text, f' class="{kind}"' if kind else ""))

    def points(self, items: Iterable[tuple[str, str]]) -> None:
        """A list of claims, each with its explanation."""
        lines = (f"<li>{_element('b', claim)} {escape(rest)}</li>" for claim, rest in items)
        self._parts.append(f"<ul>{''.join(lines)}</ul>")

    def table(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        lines = ["".join(_element("th", name, ' scope="col"') for name in header)]
        lines += ["".join(_element("td", cell) for cell in row) for row in rows[:MAX_ROWS]]
        body = "\n".join(f"<tr>{line}</tr>" for line in lines)
        self._parts.append(f'<div class="table"><table>{body}</table></div>')
        if len(rows) > MAX_ROWS:
            self.paragraph(f"These are the first {MAX_ROWS} of {len(rows):,} rows.")

    def figure(
        self, plot: Callable[..., Any], item: Any, caption: str, *, height: float = 3.8, **more: Any
    ) -> None:
        """Embed `plot(item, **more)`, drawn without pyplot and whatever the user's own style."""
        from matplotlib import style
        from matplotlib.figure import Figure

        drawing = io.StringIO()
        # Matplotlib warns of letters that its font lacks, but the browser draws them.
        with ignoring(UserWarning), style.context(["default", _SVG]):
            figure = Figure(figsize=(7.6, height), layout="constrained")
            plot(item, ax=figure.add_subplot(), **more)
            figure.savefig(drawing, format="svg", metadata=_NO_METADATA)
        svg = drawing.getvalue()
        caption = _element("figcaption", caption)
        self._parts.append(f"<figure>{svg[svg.index('<svg') :]}{caption}</figure>")

    def write(self, path: PathLike) -> None:
        lines = [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            '<link rel="icon" href="data:,">',  # Or the browser would ask a server for one.
            f"{_element('title', self._title)}\n<style>{_STYLE}</style>\n</head>\n<body>\n<main>",
            *self._parts,
            f"</main>\n<footer>Written by privfair {__version__}.</footer>\n</body>\n</html>\n",
        ]
        # A file name that is not valid Unicode reaches here with surrogates in it.
        write_text(path, "\n".join(lines).encode(errors="replace").decode())


def _element(tag: str, text: object, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{escape(str(text))}</{tag}>"
