"""The pieces that the report's HTML is made of. Whatever is not `Html` already is escaped."""

import base64
import io
from collections.abc import Iterable
from html import escape

import numpy as np
from matplotlib.figure import Figure

from .figures import encode
from .tables import Html, as_html


def element(tag: str, *content: str, **attributes: str | float) -> Html:
    """An attribute's underscores become hyphens, and one at its end is dropped, as in `class_`."""
    named = (f' {name.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for name, value in attributes.items())
    return Html(f"<{tag}{''.join(named)}>{''.join(map(as_html, content))}</{tag}>")


def paragraph(*content: str) -> Html:
    return element("p", *content)


def remark(*content: str) -> Html:
    """A paragraph in small print."""
    return element("p", *content, class_="remark")


def folded(title: str, content: Iterable[str]) -> Html:
    """Hidden until its title is clicked."""
    return element("details", element("summary", title), *content)


def data_url(content: bytes, format: str) -> str:
    return f"data:image/{format};base64,{base64.b64encode(content).decode()}"


def image(content: bytes, format: str, description: str) -> Html:
    return Html(f'<img alt="{escape(description)}" src="{data_url(content, format)}">')


def picture(figure: Figure, description: str, format: str = "png") -> Html:
    encode(figure, file := io.BytesIO(), format, "report")
    return image(file.getvalue(), format, description)


def percent(fraction: float | np.ndarray) -> str:
    """Only all is 100%, and only none is 0%."""
    if np.isnan(fraction):
        return "n/a"
    rounded = f"{fraction:.0%}"
    return {"0%": "<1%", "100%": ">99%"}.get(rounded, rounded) if 0 < fraction < 1 else rounded


def counted(count: int | np.ndarray, singular: str, plural: str = "") -> str:
    return f"{int(count):,} {singular if count == 1 else plural or singular + 's'}"
