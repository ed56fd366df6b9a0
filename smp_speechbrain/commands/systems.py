"""The command that shows a system's YAML. It needs no torch."""

from smp_speechbrain.experiments.composition import text_of
from smp_speechbrain.experiments.settings import Settings


def run_yaml(experiment: str, system: str) -> None:
    """Print a system with all that it includes, as one plain HyperPyYAML file."""
    for name, entries in Settings(experiment, {"systems": system}).systems.items():
        print(
            f"# The system {name!a} for `smp-speechbrain {experiment}`, with all that it includes."
        )
        print("# docs/methods.md describes the models, and names the papers.\n")
        print(text_of(entries, list(entries)), end="")
