"""The Jinja environment of the editor's templates."""

from pathlib import Path

import jinja2

from duologue.version import __version__

ASSET_DIRECTORY = Path(__file__).with_name("assets")


def create_environment(*directories: Path) -> jinja2.Environment:
    """Return an autoescaping environment for the templates of `directories` and the editor."""
    loader = jinja2.FileSystemLoader([*directories, ASSET_DIRECTORY])
    environment = jinja2.Environment(loader=loader, autoescape=True, auto_reload=False)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals["version"] = __version__
    return environment
