"""Measured accuracy, and the words that show it."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Estimate(Frozen):
    """A measured figure and its 95% interval."""

    value: float
    low: float
    high: float


class Figures(Frozen):
    """How the `spam` label did on hosts that took no part in making the model."""

    spam_hosts: int
    normal_hosts: int
    auc: Estimate
    recall: Estimate
    false_positive_rate: Estimate
    innocent_share: Estimate | None
    """The share of normal hosts among those labelled spam; None if there were none."""


class SkewedFigures(Frozen):
    """How the `spam` label did on held-out hosts, where the labelled ones are no fair sample.

    Rates among such labelled hosts would not be the crawl's, so there are only counts.
    """

    spam_hosts: int
    spam_blocked: int
    normal_hosts: int
    normal_blocked: int
    unlabelled_hosts: int
    unlabelled_blocked: Estimate | None
    """The share of them that is labelled spam; None if there were none."""
    least_false_positive_rate: float
    """The low end of the crawl's rate if every blocked host without a label is spam."""


def summary_rows(figures: Figures | SkewedFigures) -> dict[str, str]:
    """Put each figure in words, under its name."""
    if isinstance(figures, SkewedFigures):
        rows = {
            "Labelled spam blocked": f"{figures.spam_blocked:,} of {figures.spam_hosts:,}",
            "Labelled normal blocked": f"{figures.normal_blocked:,} of {figures.normal_hosts:,}",
        }
        if figures.unlabelled_blocked:
            rows["Unlabelled hosts blocked"] = with_interval(figures.unlabelled_blocked, ".2%")
        return rows
    innocent = figures.innocent_share
    innocent_text = with_interval(innocent, ".1%") if innocent else "none blocked"
    return {
        "Hosts": f"{figures.spam_hosts:,} spam, {figures.normal_hosts:,} normal",
        "AUC": with_interval(figures.auc, ".3f"),
        "Spam caught (recall)": with_interval(figures.recall, ".1%"),
        "Normal hosts blocked": with_interval(figures.false_positive_rate, ".2%"),
        "Innocent among the blocked": innocent_text,
    }


def with_interval(estimate: Estimate, style: str) -> str:
    return f"{estimate.value:{style}} (95%: {estimate.low:{style}} to {estimate.high:{style}})"
