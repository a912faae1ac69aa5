"""The paper's recipe: search for feature subsets, then grow C4.5 trees on them."""

from spamicity.jobs import Progress
from spamicity.kernels import Bools, Float32s, Int64s
from spamicity.model import Ensemble
from trainer.data import splits
from trainer.data.labelled import LabelledHosts
from trainer.paper import ensemble as paper
from trainer.paper.affinity import Affinity
from trainer.plan import TrainingPlan, bounded_sample, every_feature
from trainer.search import SELECTORS
from trainer.settings import Settings


def paper_plan(
    table: LabelledHosts, groups: Int64s, settings: Settings, progress: Progress
) -> TrainingPlan:
    """Plan ICFSUS-EC4.5 as Lu et al. give it, on a bounded sample.

    C4.5's trees grow with their sets, and the sets multiply with the imbalance, so on a whole
    large table the model would be too slow to serve.
    """
    rng = settings.rng("search")
    rows = bounded_sample(table.is_spam, settings)
    selection = every_feature(len(table.names))
    if settings.selector != "none":
        is_spam, groups = table.is_spam[rows], groups[rows]
        folds = splits.search_folds(is_spam, groups, splits.FOLDS, rng)
        affinity = Affinity(
            table.features[rows],
            is_spam,
            folds=folds,
            rng=rng,
            jobs=settings.threads,
            metric=settings.fitness,
        )
        selection = SELECTORS[settings.selector](
            affinity, len(table.names), rng=rng, generations=settings.generations, progress=progress
        )

    def fit(features: Float32s, is_spam: Bools, progress: Progress) -> Ensemble:
        progress("Growing trees", 0, 1)
        rows = bounded_sample(is_spam, settings)
        subsets, seed, jobs = selection.subsets, settings.seed, settings.threads
        return paper.ensemble(features[rows], is_spam[rows], subsets, seed=seed, jobs=jobs)

    cautions = []
    if table.terms and any(table.terms):
        cautions.append("the paper's model does not read the column 'terms'; --recipe default does")
    if len(rows) < len(table.is_spam):
        cautions.append(
            f"to stay quick to score, the paper's model learnt from {len(rows):,} of"
            f" {len(table.is_spam):,} training hosts; --recipe default draws on them all"
        )
    return TrainingPlan(selection, fit, tuple(cautions))
