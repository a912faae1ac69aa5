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
    """Of the hosts labelled spam; None if there were none."""


def summary_rows(figures: Figures) -> dict[str, str]:
    innocent = figures.innocent_share
    return {
        "Hosts": f"{figures.spam_hosts:,} spam, {figures.normal_hosts:,} normal",
        "AUC": with_interval(figures.auc, ".3f"),
        "Spam caught (recall)": with_interval(figures.recall, ".1%"),
        "Normal hosts blocked": with_interval(figures.false_positive_rate, ".2%"),
        "Innocent among the blocked": with_interval(innocent, ".1%")
        if innocent
        else "none blocked",
    }


def with_interval(estimate: Estimate, style: str) -> str:
    return f"{estimate.value:{style}} (95%: {estimate.low:{style}} to {estimate.high:{style}})"
