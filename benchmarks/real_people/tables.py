"""The scores in a work folder, as Markdown tables."""

from pathlib import Path

import numpy as np

import synth
from benchmarks.real_people.examples import Part
from benchmarks.real_people.scores import Scores, paired_interval
from benchmarks.real_people.stages import read_scores

_TITLES: dict[Part, str] = {
    "events": "DHP19's surfaces, in pixels",
    "silhouettes": "UTD-MHAD's silhouettes, in degrees",
}


def _table(title: str, rows: list[dict[str, str]]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(column, "") for column in columns] for row in rows)]
    return f"{title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def score_tables(work: Path) -> str:
    """A table for each part, with a row for each name and training seed."""
    tables = []
    for part, title in _TITLES.items():
        rows = []
        for folder in sorted(work.glob(f"*/{part}")):
            for seed, scores in read_scores(folder).items():
                figures = {name: f"{value:.2f}" for name, value in scores.items() if name != "samples"}
                rows.append({"name": folder.parent.name, "seed": str(seed)} | figures)
        if rows:
            tables.append(_table(title, rows))
    if not tables:
        raise synth.SynthError(f"{work} holds no scores. Make some with the `run` command.")
    return "\n".join(tables)


def _mean_over_seeds(scores_of_seeds: dict[int, Scores], figure: str) -> list[np.ndarray]:
    groups_of_seeds = [scores["samples"][figure] for scores in scores_of_seeds.values()]
    return [np.mean(group_of_seeds, axis=0) for group_of_seeds in zip(*groups_of_seeds)]


def gain_table(work: Path, before: str, after: str) -> str:
    """How much lower the real errors of one name are than another's, each as the mean over its seeds."""
    rows = []
    for part, title in _TITLES.items():
        scores_before, scores_after = (read_scores(work / name / part) for name in (before, after))
        if not (scores_before and scores_after):
            continue
        for figure in next(iter(scores_before.values()))["samples"]:
            pairs = zip(_mean_over_seeds(scores_before, figure), _mean_over_seeds(scores_after, figure), strict=True)
            gain, low, high = paired_interval([old - new for old, new in pairs], in_blocks=part == "events")
            rows.append({"on": title, "figure": figure, "gain": f"{gain:.2f}", "95%": f"{low:.2f} to {high:.2f}"})
    if not rows:
        raise synth.SynthError(f"{work} holds no part with scores for both {before!r} and {after!r}.")
    title = f"Gain of {after} over {before}. The interval covers the choice of real frames, and not chance in training."
    return _table(title, rows)
