"""Type-check the manual's Python examples against an installed duologue.

Usage: check_types.py PYTHON, where PYTHON is the interpreter that has duologue installed.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# mypy must report an error on each marked line, or it reports the marker as unused.
INVALID_PROGRAM = """
import duologue

call = duologue.diarize("call.wav", speakers="two")  # type: ignore[arg-type]
duologue.Diarizer(speekers=2)  # type: ignore[call-arg]
duologue.Diarizer(method="magic")  # type: ignore[arg-type]
duologue.diarize_many(["calls"], "results", speakers="two")  # type: ignore[arg-type]
call.metrics["silense"]  # type: ignore[typeddict-item]
call.turns[0].speaker + 1  # type: ignore[operator]
"""


def main() -> int:
    python = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "invalid.py").write_text(INVALID_PROGRAM)
        for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
            text = page.read_text()
            for match in re.finditer(r"```python\n(.*?)```", text, re.S):
                line_number = text.count("\n", 0, match.start()) + 1
                Path(directory, f"{page.stem}_line_{line_number}.py").write_text(match[1])
        options = ["--warn-unused-ignores", "--check-untyped-defs", "--python-executable", python]
        # Examples may import clients that duologue does not depend on.
        options += ["--disable-error-code=import-not-found", "--disable-error-code=import-untyped"]
        return subprocess.call([sys.executable, "-m", "mypy", *options, "."], cwd=directory)


if __name__ == "__main__":
    sys.exit(main())
