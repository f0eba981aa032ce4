"""Pages that need no other file, no script and no network."""

import base64
from pathlib import Path
from typing import Any

import jinja2

import pneumojax


def embed(picture: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def write(path: Path, template: str, **content: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    chosen = environment.get_template(f"{template}.html.jinja")
    page = chosen.render(version=pneumojax.__version__, **content)
    path.write_text(page, encoding="utf-8", errors="backslashreplace")
