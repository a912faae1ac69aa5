"""Set thresholds for hosts of which only a few pages are known.

In a live crawl every host is first judged by one page, and a crawler never returns to a host that
was blocked. Such a record is noisier than a whole host's, so a threshold for whole hosts blocks
too many. Each page count is therefore checked against the normal hosts that were as small.
"""

from dataclasses import replace

import numpy as np

from spamicity.kernels import Float32s
from spamicity.model.manifest import NEVER
from trainer.calibration import Calibration, Margin

_ENOUGH_PAGES = 12
"""A record samples this many pages, so more of them do not make it steadier."""
_FEWEST_HOSTS = 20
"""The scores of fewer normal hosts show nothing of their tail."""
_MARGIN = Margin(confidence=0.8)
"""This is the promise itself. The main threshold, which is the floor, has the margin for error."""


def thresholds(
    calibration: Calibration, page_counts: Float32s, max_fpr: float, threshold: float
) -> tuple[float, ...]:
    """Return the thresholds for 1, 2, ... pages, up to the last that is above the main one."""
    weights = 1.0 * ~calibration.is_spam if calibration.weights is None else calibration.weights
    fewest_hosts = min(_FEWEST_HOSTS, weights.sum())
    found = []
    for pages in range(1, _ENOUGH_PAGES):
        of_small_hosts = np.where(page_counts <= pages, weights, 0)
        if of_small_hosts.sum() < fewest_hosts:
            found.append(NEVER)
        else:
            limit = replace(calibration, weights=of_small_hosts).threshold(max_fpr, _MARGIN)
            found.append(max(limit, threshold))
    while found and found[-1] == threshold:
        found.pop()
    return tuple(found)


def cautions(few_page_thresholds: tuple[float, ...]) -> tuple[str, ...]:
    """Say so if hosts need more than one page to be blocked."""
    pages = few_page_thresholds.count(NEVER) + 1
    if pages == 1:
        return ()
    return (
        f"a host with fewer than {pages} pages is at most `suspect`, as training had too few normal"
        " hosts that small; to block sooner, add some",
    )
