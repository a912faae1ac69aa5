"""Train a model through a scikit-learn estimator."""

import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from spamicity.errors import SpamicityError
from spamicity.kernels import Float64s
from spamicity.model import Model
from spamicity.model.labels import Labelled, LabelRule
from spamicity.records.json_record import checked_host, field_named
from spamicity.records.python_values import plain_list, terms_of
from spamicity.records.texts import EVIDENCE_FIELDS, TERMS
from spamicity.registry import Registry
from spamicity.tables.roles import feature_places
from spamicity.verdicts import SPAM, Unscorable
from trainer import lifecycle, training
from trainer.data import checks, splits
from trainer.data.label_words import is_spam_word
from trainer.data.labelled import LabelledHosts
from trainer.settings import FitnessName, RecipeName, SelectorName, Settings

_ARRAY_RULES = {"dtype": np.float32, "order": "C", "ensure_all_finite": "allow-nan"}
_ALMOST_ONE = 1 - 1e-12


class ICFSUSClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The model that `spamicity train` makes, from arrays or data frames. NaN is a missing value.

    A data frame may have the column `terms`. Its `title`, `snippet` and `addresses` are ignored.

    The parameters are the command's options, with `random_state` for `--seed` and `n_jobs` for
    `--jobs`. No host is reserved unless `reserve` says so, as callers mostly cross-validate.

    Spam is `spam_label_`: "spam" in any letter case, else the label that sorts last, such as True.
    `predict` gives it for just the hosts that the service would label spam.

    After `fit`, `model_` is the `spamicity.model.Model` and `threshold_` its threshold.
    """

    def __init__(
        self,
        *,
        recipe: RecipeName = Settings.recipe,
        selector: SelectorName = Settings.selector,
        fitness: FitnessName = Settings.fitness,
        generations: int | None = None,
        max_fpr: float = Settings.max_fpr,
        threshold: float | None = None,
        reserve: float = 0.0,
        random_state: int | np.random.RandomState | None = Settings.seed,
        n_jobs: int | None = None,
    ) -> None:
        self.recipe = recipe
        self.selector = selector
        self.fitness = fitness
        self.generations = generations
        self.max_fpr = max_fpr
        self.threshold = threshold
        self.reserve = reserve
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike, hosts: ArrayLike | None = None) -> Self:  # noqa: N803
        """Train a model. `hosts` are host names, which keep each registered domain in one fold."""
        try:
            table = self._table(X, y, hosts)
            settings = self._settings()
            checks.require_both_classes(table.is_spam)
            groups, reserved = splits.groups(table), splits.is_reserved(table, settings.reserve)
            checks.require_enough_hosts(table.is_spam, groups, reserved, checks.FEWEST_FOLDS)
        except SpamicityError as error:
            raise ValueError(str(error)) from None
        except Unscorable as error:
            raise ValueError(f"hosts: {error.reject.detail}") from None
        self.model_ = training.build(table, groups, reserved, settings)
        self.threshold_ = self.model_.manifest.threshold
        leaks = [f"column {name!r} gives away the label" for name in checks.leaking_columns(table)]
        for caution in (*leaks, *self.model_.manifest.cautions):
            warnings.warn(caution, stacklevel=2)
        return self

    def spamicity(self, X: ArrayLike) -> Float64s:  # noqa: N803
        """Score each host from -1 to 1, as in verdicts."""
        return self._labelled(X).spamicity

    def decision_function(self, X: ArrayLike) -> Float64s:  # noqa: N803
        """Return spamicity's distance from the threshold. As ever, above 0 is `classes_[1]`."""
        margin = self._capped_spamicity(X) - self.threshold_
        return margin if self._is_spam_last else -margin

    def predict(self, X: ArrayLike) -> NDArray[Any]:  # noqa: N803
        is_spam = self._labelled(X).labels == SPAM
        return np.asarray(self.classes_[(is_spam == self._is_spam_last).astype(int)])

    def predict_proba(self, X: ArrayLike) -> Float64s:  # noqa: N803
        """Return spamicity's odds, scaled to be even at the threshold. They are not calibrated."""
        spamicity, threshold = self._capped_spamicity(X), self.threshold_
        spam = (1 + spamicity) * (1 - threshold * _ALMOST_ONE)
        normal = (1 - spamicity * _ALMOST_ONE) * (1 + threshold)
        odds = np.column_stack([normal, spam] if self._is_spam_last else [spam, normal])
        return np.asarray(odds / (normal + spam)[:, None])

    def publish(self, registry: str | Path, *, promote: bool = False) -> Model:
        """Store the model as `train` does. Records name its features as the data frame did."""
        check_is_fitted(self)
        if isinstance(self.spam_label_, str) and not is_spam_word(self.spam_label_):
            raise ValueError(
                f"{self.spam_label_!r} was taken for spam only as it sorts last: "
                "fit on labels that are True for spam, and publish then"
            )
        return lifecycle.publish(Registry(registry), self.model_, make_current=promote)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.poor_score = True  # The threshold spares normal hosts, at any cost.
        return tags

    @property
    def _is_spam_last(self) -> bool:
        return bool(self.spam_label_ == self.classes_[-1])

    def _labelled(self, values: ArrayLike) -> Labelled:
        check_is_fitted(self)
        terms = terms_of(values, None)
        if self.model_.uses_terms and terms is None:
            raise ValueError("this model reads terms: give it a data frame with a 'terms' column")
        features = validate_data(self, _without_texts(values), reset=False, **_ARRAY_RULES)
        used = np.take(self._feature_places, self.model_.used_columns)
        return LabelRule(self.model_).apply(features.take(used, axis=1), terms)

    def _capped_spamicity(self, values: ArrayLike) -> Float64s:
        """Hold at the threshold the hosts that may not be blocked, to agree with `predict`."""
        spamicity, labels, *_ = self._labelled(values)
        return np.where(labels == SPAM, spamicity, np.minimum(spamicity, self.threshold_))

    def _table(self, values: ArrayLike, y: ArrayLike, hosts: Any) -> LabelledHosts:
        features, labels = validate_data(
            self,
            _without_texts(values),
            y,
            ensure_min_samples=2 * checks.FEWEST_FOLDS,
            **_ARRAY_RULES,
        )
        check_classification_targets(labels)
        if type_of_target(labels, input_name="y") != "binary":
            raise ValueError("Only binary classification is supported: spam, and everything else")
        check_consistent_length(features, hosts)
        self.classes_ = np.unique(labels)
        first, last = self.classes_[[0, -1]].tolist()
        is_first = isinstance(first, str) and is_spam_word(first) and not first.isdigit()
        self.spam_label_ = first if is_first else last
        numbered = (f"x{column}" for column in range(self.n_features_in_))
        names = list(getattr(self, "feature_names_in_", numbered))
        places = feature_places(names, features)
        if not places:
            raise ValueError("X holds only ids and labels: give it features")
        self._feature_places = list(places.values())
        left_out = np.delete(names, self._feature_places).tolist()
        if left_out:
            warnings.warn(f"left out, as ids and labels are no features: {left_out}", stacklevel=3)
        terms = terms_of(values, None)
        return LabelledHosts(
            names=tuple(places),
            features=features.take(self._feature_places, axis=1),
            is_spam=labels == self.spam_label_,
            hosts=None if hosts is None else tuple(map(checked_host, plain_list(hosts))),
            terms=None if terms is None else tuple(terms),
        )

    def _settings(self) -> Settings:
        options = self.get_params()
        seed, jobs = options.pop("random_state"), options.pop("n_jobs")
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        return Settings(**options, seed=int(seed), jobs=effective_n_jobs(jobs))


def _without_texts(values: Any) -> Any:
    """Drop a data frame's terms and evidence, which are text and no features."""
    if not hasattr(values, "iloc"):
        return values
    texts = []
    for name, column in values.items():
        field = field_named(str(name))
        # Numbers under a name such as `title` are a feature, but pandas gives gaps a number's type.
        if field == TERMS or (
            field in EVIDENCE_FIELDS and (column.dtype.kind not in "biuf" or column.isna().all())
        ):
            texts.append(name)
    return values.drop(columns=texts) if texts else values
