"""Pages that need no other file, no script and no network."""

import base64
from pathlib import Path
from typing import Any

import jinja2

import pneumojax
from pneumojax.report import tables


def embed(picture: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def write(path: Path, template: str | Path, **content: Any) -> None:
    """`template` is the name of one of ours, or a file that may extend them."""
    ours = Path(__file__).with_name("templates")
    file = ours / f"{template}.html.jinja" if isinstance(template, str) else template
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([file.parent, ours]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals |= {"columns": tables.columns, "spread": tables.spread}
    page = environment.get_template(file.name).render(version=pneumojax.__version__, **content)
    path.write_text(page, encoding="utf-8", errors="backslashreplace")
