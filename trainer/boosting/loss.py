"""The default recipe's loss: logistic, with more weight on the normal hosts that score high.

For a host with margin m, let p = sigmoid(m + logit(BASE_PROBABILITY)). Its loss is

    spam:    -log(p)
    normal:  balance * (-(1 + focus) * log(1 - p) - focus * p)

So its gradient is -(1 - p) if it is spam, and balance * p * (1 + focus * p) if it is normal.
`balance` makes these cancel at m = 0, and each class is weighted to count as many hosts as the
smaller one has. Margin 0 is therefore even odds for balanced classes.
"""

from typing import NamedTuple

import numpy as np

from spamicity.kernels import Float64s

BASE_PROBABILITY = 0.13
"""p at margin 0. As it is low, the curve is steepest at high margins, where thresholds fall."""
_LARGEST_MARGIN = 30


class Derivatives(NamedTuple):
    """The loss's derivatives for the spam hosts, followed by those for the normal hosts."""

    errors: Float64s
    """How far p is from the host's label. The hessian is taken as |gradient| * (1 - error)."""
    gradients: Float64s


def derivatives(spam_margins: Float64s, normal_margins: Float64s, focus: float) -> Derivatives:
    """Differentiate the loss by each host's margin."""
    spam, normal = len(spam_margins), len(normal_margins)
    minority = min(spam, normal)
    spam_errors, normal_errors = 1 - probability(spam_margins), probability(normal_margins)
    balance = (1 - BASE_PROBABILITY) / (BASE_PROBABILITY * (1 + focus * BASE_PROBABILITY))
    normal_weights = minority / normal * balance * (1 + focus * normal_errors)
    return Derivatives(
        errors=np.concatenate([spam_errors, normal_errors]),
        gradients=np.concatenate(
            [-spam_errors * (minority / spam), normal_errors * normal_weights]
        ),
    )


def probability(margins: Float64s) -> Float64s:
    """Compute the p of the formula above."""
    odds_against: Float64s = np.exp(-margins.clip(-_LARGEST_MARGIN, _LARGEST_MARGIN))
    return 1 / (1 + (1 / BASE_PROBABILITY - 1) * odds_against)
