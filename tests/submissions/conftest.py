from scoring.conftest import duologue, write  # noqa: F401
