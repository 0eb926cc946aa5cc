"""The simulated worlds."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Scenario:
    """How events are drawn, and what makes them click. Sizes of effects are standard deviations of the logit."""

    fields: dict[str, int]
    """How many values each field has. The n-th is about 1/n as common as the first."""
    click_rate: float
    single: float
    """The effects that values have alone, summed over the fields."""
    pairs: tuple[tuple[str, str], ...] = ()
    """The fields that interact."""
    taste: float = 0
    """Pair effects of low rank, which carry over to pairs never seen."""
    quirk: float = 0
    """Pair effects that belong to one pair only."""
    drift_every: int = 0
    """After this many events, half of the variance of every effect is drawn again, and the click rate moves."""
    new_ad_every: int = 0
    """After this many events a new ad arrives as the most shown, and the rarest retires."""
    counts: frozenset[str] = field(default_factory=frozenset)
    """The fields whose values are counts, with an effect that grows with their logarithm."""
    hexadecimal: bool = False
    """Whether ids look like `68fd1e64`, not like `site-3`."""


_ADS = {"user": 20_000, "ad": 1000, "site": 300, "country": 50, "hour": 24, "browser": 8, "device": 4, "slot": 3}
_MORE = {"campaign": 400, "city": 2000, "segment": 100, "os": 6}
_PAIRS = (("ad", "site"), ("ad", "user"), ("ad", "device"), ("site", "slot"), ("ad", "country"), ("site", "hour"))
_COUNTS = [100, 3000, 1000, 100, 200_000, 5000, 1000, 200, 3000, 8, 100, 100, 200]
_IDS = [1500, 600, 10**7, 2 * 10**6, 300, 24, 12_000, 600, 3, 90_000, 6000, 8 * 10**6, 3000]
_IDS += [27, 15_000, 5 * 10**6, 10, 6000, 2000, 4, 7 * 10**6, 18, 15, 300_000, 100, 140_000]

SCENARIOS = {
    "additive": Scenario(_ADS | _MORE, click_rate=0.1, single=1.2),
    "pair-heavy": Scenario(_ADS, click_rate=0.25, single=0.7, pairs=_PAIRS, taste=1.5, quirk=0.8),
    "rare-clicks": Scenario(_ADS | _MORE, click_rate=0.005, single=1.0, pairs=_PAIRS, taste=0.3, quirk=0.2),
    "drifting": Scenario(
        _ADS, click_rate=0.1, single=1.2, pairs=_PAIRS, taste=0.5, quirk=0.3, drift_every=200_000, new_ad_every=2000
    ),
    "criteo-shaped": Scenario(
        {f"I{i}": size for i, size in enumerate(_COUNTS, 1)} | {f"C{i}": size for i, size in enumerate(_IDS, 1)},
        click_rate=0.25,
        single=1.2,
        pairs=tuple((f"C{i}", f"C{i + 4}") for i in range(1, 21)),
        taste=0.5,
        quirk=0.3,
        counts=frozenset(f"I{i}" for i in range(1, 14)),
        hexadecimal=True,
    ),
}
