"""The report that the Python API returns: the stored values, and ways to display them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shredder_core.spec.report import Report as StoredReport

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Report(StoredReport):
    """Everything that one run measured. It prints as one line, and a notebook shows it as HTML.

    It is a pydantic model, so `model_dump()` gives every field and `Report.model_validate_json` reads one back.
    The fields are described in `shredder_core.spec.report`. Rates are fractions, and a figure that does not apply,
    or has not been measured yet, is None.

    Example:
        report = shredder_core.run("lenet-mnist")
        print(report.verdict)
        print(report.accuracy.loss, report.private.best, report.reconstruction.ssim)
    """

    @classmethod
    def from_stored(cls, stored: StoredReport) -> Report:
        """Copy one of the store's reports, so that the caller can change it without changing the store's cache."""
        return cls(**dict(stored.model_copy(deep=True)))

    def figures(self) -> dict[str, Figure]:
        """Draw the dashboard's charts of this run.

        Returns:
            Plotly figures by name, as from `shredder_core.figures`.

        Example:
            report.figures()["attackers"].show()
        """
        from shredder_core.api.notebook import figures  # that module imports this one

        return figures(self)

    def __eq__(self, other: object) -> bool:
        # pydantic would call a subclass's instance unequal to a stored report with the same values.
        if not isinstance(other, StoredReport):
            return NotImplemented
        return dict(self) == dict(other)

    def __repr__(self) -> str:
        return f"<Report {self}>"

    def __str__(self) -> str:
        from shredder_core.views.notebook import summary_line

        return summary_line(self)

    def _repr_html_(self) -> str:
        from shredder_core.views.notebook import summary_html

        return summary_html(self)
