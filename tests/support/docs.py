"""The manual's pages, and the commands and code in them."""

import re
import shlex

from support.studies import REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("bundles/*/docs/README.md")]


def text_of(page):
    return (REPOSITORY / page).read_text("utf-8")


def commands_in(page, program="sonobundle"):
    """The arguments of each line that runs `program`, but not of a synopsis such as `[--by COLUMN]`."""
    lines = re.findall(rf"^(?: {{4}}|\.venv/bin/){program} (.+)", text_of(page).replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines if "[--" not in line]


def blocks_in(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)
