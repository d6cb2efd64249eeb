"""Figures in the benchmarks' tables."""


def cell(figure, form=".3f"):
    """A figure of `metrics.json`, with its interval."""
    return f"{figure['value']:{form}} ({figure['ci95'][0]:{form}} to {figure['ci95'][1]:{form}})"
