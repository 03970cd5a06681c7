"""How any fit shows itself."""


class Displayed:
    """`report` lies below this layer, so it is imported only when a fit is shown."""

    def __str__(self) -> str:
        from ketfit.report.views import view

        return view(self).summary()

    def _repr_html_(self) -> str:
        from ketfit.report.page import fragment

        return fragment(self)
