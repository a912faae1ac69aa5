"""Options that several commands share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from spamicity_cli.console import notice
from trainer.data.labelled import LabelledHosts

RegistryOption = Annotated[
    str, Parameter(env_var="SPAMICITY_REGISTRY", help="The models' folder or s3:// prefix.")
]


@Parameter(name="*", group="Tables")
@dataclass(frozen=True, kw_only=True)
class TableOptions:
    labels: Path | None = None
    """A file of labels, matched to the tables by host name or host id."""
    label_column: str | None = None
    """The column that holds the label, if it is not named class or label."""
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The label that means spam, if it is not spam, 1 or true."""
    exclude: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    """A column that must not be a feature. Repeat the option for several."""

    @property
    def files(self) -> tuple[Path, ...]:
        """Give every label file and list that the options name."""
        return (self.labels,) if self.labels else ()

    def read(self, paths: Sequence[Path]) -> LabelledHosts:
        from trainer.data.reading import read_labelled  # So that --help needs no pyarrow.

        table = read_labelled(
            paths,
            labels=self.labels,
            label_column=self.label_column,
            positive=self.positive,
            exclude=self.exclude,
        )
        for message in table.notices:
            notice(message)
        return table
