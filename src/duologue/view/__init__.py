"""The call editor, and the self-contained HTML page that embeds it."""

from duologue.view.page import write_page

__all__ = ["write_page"]
