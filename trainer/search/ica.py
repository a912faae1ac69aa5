"""The imperialist competitive algorithm (Karimpour et al., section III.A).

A country is a bit string, and its power is its fitness. The empires are one array, `ruler`, which
holds the index of each country's imperialist. An imperialist is its own ruler.
"""

import numpy as np

from spamicity.jobs import Progress, silent
from spamicity.kernels import Bools, Float64s, Int64s
from trainer.search.interface import KEEP, Fitness, SearchLog, Selection, random_strings

COUNTRIES = 100
IMPERIALISTS = 10
REVOLUTION_RATE = 0.01
COLONIES_WEIGHT = 0.1


def imperialist_competitive(
    fitness: Fitness,
    feature_count: int,
    *,
    rng: np.random.Generator,
    keep: int = KEEP,
    generations: int | None = None,
    progress: Progress = silent,
) -> Selection:
    """Search until one empire remains, or for `generations` at most."""
    log = SearchLog(fitness, generations, progress)
    countries = random_strings(COUNTRIES, feature_count, rng)
    ruler = initial_empires(log.score(countries), rng)
    for _ in range(log.generations):
        countries = revolution(assimilation(countries, ruler, rng), ruler, rng)
        power = log.score(countries)
        ruler = exchange(ruler, power)
        ruler = collapse(competition(ruler, power, rng), power, rng)
        log.end_generation(power)
        if len(np.unique(ruler)) == 1:
            break
    return log.selection(keep)


def initial_empires(power: Float64s, rng: np.random.Generator) -> Int64s:
    """Equations 4 and 5: the strongest countries share out the rest in proportion to power."""
    imperialists, colonies = np.split(np.argsort(-power, kind="stable"), [IMPERIALISTS])
    borders = np.round(np.cumsum(_shares(power[imperialists])) * len(colonies)).astype(np.int64)
    ruler = np.arange(len(power))
    ruler[rng.permutation(colonies)] = np.repeat(imperialists, np.diff(borders, prepend=0))
    return ruler


def assimilation(countries: Bools, ruler: Int64s, rng: np.random.Generator) -> Bools:
    """Each colony copies a random half of its imperialist's bits."""
    return np.where(rng.random(countries.shape) < 0.5, countries[ruler], countries)


def revolution(countries: Bools, ruler: Int64s, rng: np.random.Generator) -> Bools:
    """Each bit of each colony may be inverted."""
    inverted = rng.random(countries.shape) < REVOLUTION_RATE
    return countries ^ (inverted & _is_colony(ruler)[:, None])


def exchange(ruler: Int64s, power: Float64s) -> Int64s:
    """A colony that has outgrown its imperialist takes over the empire."""
    exchanged = ruler.copy()
    for imperialist in np.unique(ruler):
        empire = np.flatnonzero(ruler == imperialist)
        strongest = empire[power[empire].argmax()]
        if power[strongest] > power[imperialist]:
            exchanged[empire] = strongest
    return exchanged


def total_power(ruler: Int64s, power: Float64s) -> tuple[Int64s, Float64s]:
    """Return the imperialists that have colonies, and their total powers (equation 6)."""
    colonies = _is_colony(ruler)
    imperialists, empire, sizes = np.unique(
        ruler[colonies], return_inverse=True, return_counts=True
    )
    mean_of_colonies = np.bincount(empire, power[colonies]) / sizes
    return imperialists, power[imperialists] + COLONIES_WEIGHT * mean_of_colonies


def competition(ruler: Int64s, power: Float64s, rng: np.random.Generator) -> Int64s:
    """Equation 7: the weakest colony of the weakest empire goes to an empire drawn by power."""
    imperialists, totals = total_power(ruler, power)
    colonies = np.flatnonzero(_is_colony(ruler) & (ruler == imperialists[totals.argmin()]))
    after = ruler.copy()
    after[colonies[power[colonies].argmin()]] = rng.choice(imperialists, p=_shares(totals))
    return after


def collapse(ruler: Int64s, power: Float64s, rng: np.random.Generator) -> Int64s:
    """An imperialist with no colonies left becomes a colony itself."""
    imperialists, totals = total_power(ruler, power)
    powerless = np.setdiff1d(ruler, imperialists)
    after = ruler.copy()
    after[powerless] = rng.choice(imperialists, size=len(powerless), p=_shares(totals))
    return after


def _is_colony(ruler: Int64s) -> Bools:
    return np.not_equal(ruler, np.arange(len(ruler)))


def _shares(power: Float64s) -> Float64s:
    return power / power.sum() if power.any() else np.full(len(power), 1 / len(power))
