"""`python -m clozeguard_bench NAME` runs one of the measurements behind the published figures."""

from clozeguard.cli.main import run

_SUMMARIES = {
    "alarms": "Count false alarms on files of ordinary texts.",
    "bounds": "Time long texts, and overruns of a deadline.",
    "catches": "Count the attacks that a profile catches.",
    "characters": "Count the texts that one odd character gets through.",
    "evasions": "Compare a guard with what a deployer could do for free.",
    "families": "Export a model of each family.",
    "fit-planted-head": "Train the planted-word head.",
    "fit-repair-score": "Fit the score of a repair.",
    "greedy-attack": "Make pairs to fit a guard on.",
    "languages": "Measure wrap in other languages.",
    "plot": "Draw attacks caught against cost.",
    "probing": "Run adaptive attacks, with and without the watch.",
    "quality": "Compare an int8 bundle with its fp32 twin.",
    "scaling": "Time a scan as its rows grow.",
    "second-tries": "Count the respelt posts that are noticed.",
    "service-memory": "Measure the server's memory.",
    "service-overhead": "Measure what the server adds to a text.",
    "service-overload": "Offer the server more than it can take.",
    "service-routes": "Compare the hosted services' routes with /detect.",
    "service-sharing": "Measure what shared batches save.",
    "service-worst": "Send the server its costliest requests.",
    "spam-filter": "Measure wrap round a spam filter.",
    "triage": "Count the alarms that triage loses.",
    "upkeep": "Recalibrate and teach a guard over time.",
}


def _module(name: str) -> str:
    own = "service" if name.startswith("service-") else name.replace("-", "_")
    return f"clozeguard_bench.scripts.{own}"


run(
    "python -m clozeguard_bench",
    "Measure a bundle or a guard, and write the figures as JSON.",
    {name: (_module(name), summary) for name, summary in _SUMMARIES.items()},
)
