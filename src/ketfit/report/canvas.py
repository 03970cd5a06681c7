"""What every plot shares. It uses no pyplot, so it opens no window and changes no global state."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ketfit.errors import DataError, expected, one_of
from ketfit.files.outputs import PLOT, PLOT_MARK, replacing
from ketfit.files.reading import FilePath

FIGURE_FORMATS = ("png", "svg", "pdf")
COLUMN = 3.4  # inches: the width of a journal's column
SMALL = 7  # points: the smallest type that journals take
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"


def axes(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """`ax`, or the axis of a new figure of `size` inches."""
    if not isinstance(ax, Axes | None):
        raise expected("a Matplotlib axis; to save the figure, use path=", ax)
    return Figure(size, layout="constrained").add_subplot() if ax is None else ax


def axes_3d(ax: Axes | None, size: tuple[float, float]) -> Axes:
    """The same in three dimensions."""
    if ax is None:
        return Figure(size).add_axes((0.02, 0.08, 0.92, 0.88), projection="3d")
    if axes(ax, size).name != "3d":
        raise DataError('this plot needs an axis that was made with projection="3d"')
    return ax


def figure_format(path: FilePath) -> str:
    return one_of("a figure's suffix", Path(path).suffix[1:] or str(path), FIGURE_FORMATS)


def saved(ax: Axes, path: FilePath | None, overwrite: bool) -> Axes:
    """`ax`, once its figure is written to `path`, if any: as PNG, SVG or PDF, by the suffix."""
    if path is not None:
        form = figure_format(path)
        figure = ax.get_figure(root=True)
        assert figure is not None
        with replacing(path, PLOT, overwrite) as file:
            figure.savefig(
                file, format=form, dpi=300 if figure.get_figwidth() <= COLUMN else 130, metadata={"Creator": PLOT_MARK}
            )
    return ax


def chsh_frame(ax: Axes) -> None:
    """Grey where no local model reaches, and red where no quantum state does."""
    for sign in (1, -1):
        ax.axhspan(2 * sign, 8**0.5 * sign, color="0.93", zorder=0)
        ax.axhspan(8**0.5 * sign, 3.3 * sign, color="#fbe3e0", zorder=0)
    ax.set(xlim=(0, 180), ylim=(-3.3, 3.3), xticks=range(0, 181, 45), xlabel="θ on the Bloch sphere (°)", ylabel="S")
