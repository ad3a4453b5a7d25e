"""The command that a message gives for installing an extra."""

import re
import tomllib

from helpers import ROOT

from shredder_core.system.extras import EXTRAS, install_command


def test_each_extra_has_the_packages_that_the_project_declares():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    names = {extra: tuple(re.split("[<>=]", line)[0] for line in lines) for extra, lines in declared.items()}
    assert names == EXTRAS


def test_brackets_are_quoted_for_the_shell():
    assert install_command("dask") == 'pip install "dask[distributed]"'
