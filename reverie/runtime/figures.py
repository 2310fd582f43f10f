"""Pictures that come out the same on every run, and show users' names as plain text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from warnings import catch_warnings, filterwarnings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STYLE: Any = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
}


@contextmanager
def figure(
    path: Path | IO[bytes], width: float, height: float, dots: int = 90
) -> Iterator["Figure"]:
    """Yield a figure of this many inches, and save it as a PNG."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE), catch_warnings():
        filterwarnings("ignore", "Glyph .* missing")
        drawing = Figure((width, height), layout="tight")
        yield drawing
        if isinstance(path, Path):
            path.parent.mkdir(parents=True, exist_ok=True)
        drawing.savefig(path, format="png", dpi=dots, metadata={"Software": None})
