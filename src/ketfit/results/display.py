"""How any result shows itself."""

from types import ModuleType


def showing() -> ModuleType:
    """The one import that runs against the layers: `report` lies below this one, and is loaded only on use."""
    from ketfit.report import showing

    return showing


class Displayed:
    def __str__(self) -> str:
        return showing().as_text(self)

    def _repr_html_(self) -> str | None:
        return showing().as_html(self)
