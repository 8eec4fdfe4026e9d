"""Bayes over the four classes, and the action with the least expected loss."""

import math

from msgspec.structs import astuple

from process_triage.model.candidate import Decision, Derivation, EvidenceTerm, Posterior
from process_triage.model.settings import CLASSES, Classification, Likelihoods
from process_triage.options import Recommendation

# By true class. Ending something wanted costs far more than leaving a leak: a kill wins from P(abandoned) near 0.97.
LOSS: dict[Recommendation, Posterior] = {
    "kill": Posterior(useful=100, useful_bad=50, abandoned=0, zombie=10),
    "review": Posterior(useful=1, useful_bad=0.5, abandoned=3, zombie=0.5),
    "spare": Posterior(useful=0, useful_bad=10, abandoned=10, zombie=5),
}


def prior_of(likelihoods: Likelihoods, abandoned: float | None) -> Posterior:
    """The fitted prior, or one rescaled around a signature's own P(abandoned)."""
    prior = likelihoods.prior
    if abandoned is None:
        return Posterior(**prior)
    scale = (1 - abandoned) / (1 - prior["abandoned"])
    return Posterior(*(abandoned if name == "abandoned" else prior[name] * scale for name in CLASSES))


def terms_of(likelihoods: Likelihoods, factors: dict[str, str]) -> tuple[EvidenceTerm, ...]:
    """An unknown factor is absent, and contributes nothing."""
    rows = ((name, likelihoods.factors.get(name, {}).get(key)) for name, key in table_keys(factors).items())
    return tuple(
        EvidenceTerm(f"{name}={factors[name]}", Posterior(*(math.log(row[each]) for each in CLASSES)))
        for name, row in rows
        if row
    )


def table_keys(factors: dict[str, str]) -> dict[str, str]:
    """Each factor is counted given the one before it, so that nothing that they share is weighed twice."""
    given = ("", *(f"{value}: " for value in factors.values()))
    return {name: before + value for before, (name, value) in zip(given, factors.items(), strict=False)}


def combine(prior: Posterior, terms: tuple[EvidenceTerm, ...]) -> Posterior:
    columns = zip(astuple(prior), *(astuple(term.log_likelihood) for term in terms), strict=True)
    weights = [probability * math.exp(sum(logs)) for probability, *logs in columns]
    total = sum(weights)
    return Posterior(*(weight / total for weight in weights))


def most_likely(posterior: Posterior) -> Classification:
    return max(CLASSES, key=lambda name: float(getattr(posterior, name)))


def decide(posterior: Posterior, allowed: tuple[Recommendation, ...]) -> Decision:
    expected = {
        action: sum(p * loss for p, loss in zip(astuple(posterior), astuple(losses), strict=True))
        for action, losses in LOSS.items()
    }
    return Decision(expected, allowed, min(allowed, key=expected.__getitem__))


def derive(
    prior: Posterior, terms: tuple[EvidenceTerm, ...], allowed: tuple[Recommendation, ...]
) -> tuple[Posterior, Derivation]:
    posterior = combine(prior, terms)
    return posterior, Derivation(prior, terms, LOSS, decide(posterior, allowed))
