"""What the pages say of commands, files and each other is so."""

import re

import pytest
from monai.bundle import ConfigParser

import sonobundle
from sonobundle.bundles.catalog import open_bundle, shipped_bundles
from sonobundle.cli.parser import build_parser
from sonobundle.training.settings import check_settings
from support.docs import PAGES, commands_in, text_of
from support.studies import REPOSITORY


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The words, file and anchor of each link within the project."""
    for words, path, anchor in re.findall(r"\[([^\]]+)\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
        yield words, (page.parent / path).resolve() if path else page, anchor


def test_every_command_parses_and_names_settings_that_exist():
    commands = [build_parser().parse_args(words) for page in PAGES for words in commands_in(page)]
    assert len(commands) > 25
    for command in commands:
        if command.command == "train" and command.bundle in shipped_bundles():
            config = ConfigParser.load_config_file(open_bundle(command.bundle).config("train"))
            check_settings(command.settings, ConfigParser(config))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(REPOSITORY).as_posix())
def test_links_lead_to_their_file_heading_or_definition(page):
    for words, file, anchor in links_of(page):
        assert file.exists(), file
        assert not anchor or anchor in anchors_of(file), f"{file}#{anchor}"
        if file.suffix == ".py" and (name := re.fullmatch(r"`(\w+)`", words)):
            assert re.search(rf"^(class|def) {name[1]}\b", text_of(file), re.MULTILINE), f"{words} in {file}"


def test_every_script_that_a_page_runs_exists():
    scripts = {name for page in PAGES for name in re.findall(r"benchmarks/\w+\.py", text_of(page))}
    assert scripts and [name for name in scripts if not (REPOSITORY / name).exists()] == []


def test_the_readme_leads_to_every_page():
    readme = REPOSITORY / "README.md"
    assert {page.resolve() for page in PAGES if page != readme} <= {file for _, file, _ in links_of(readme)}


def test_the_changelog_begins_with_this_release():
    assert re.search(r"^## (.+)", text_of("CHANGELOG.md"), re.MULTILINE)[1] == sonobundle.__version__
