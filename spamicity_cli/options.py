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
HostColumnOption = Annotated[
    str | None, Parameter(help="The column that names the host, if it is not host or hostname.")
]
_Files = Annotated[tuple[Path, ...], Parameter(show_default=False)]


@Parameter(name="*", group="Tables")
@dataclass(frozen=True, kw_only=True)
class TableOptions:
    labels: _Files = ()
    """A file of labels, matched by host name or id. Repeat it for several: a later one wins."""
    spam_list: _Files = ()
    """A list of spam sites, as it is published. Repeat the option for several."""
    normal_list: _Files = ()
    """A list of sites that are not spam. Repeat the option for several."""
    label_column: str | None = None
    """The column that holds the label, if it is not named class or label."""
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The label that means spam, if it is not spam, 1 or true."""
    host_column: HostColumnOption = None
    exclude: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    """A column that must not be a feature. Repeat the option for several."""

    @property
    def files(self) -> tuple[Path, ...]:
        """Give every label file and list that the options name."""
        return (*self.labels, *self.spam_list, *self.normal_list)

    def read(self, paths: Sequence[Path]) -> LabelledHosts:
        """Read and label the tables, and print what was left out."""
        from trainer.data.reading import read_labelled  # So that --help needs no pyarrow.

        table = read_labelled(
            paths,
            labels=self.labels,
            spam_lists=self.spam_list,
            normal_lists=self.normal_list,
            label_column=self.label_column,
            positive=self.positive,
            host_column=self.host_column,
            exclude=self.exclude,
        )
        for message in table.notices:
            notice(message)
        return table
