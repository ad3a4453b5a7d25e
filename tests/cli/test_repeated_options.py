"""An option that takes one value is refused if it is given two."""

import pytest
import typer
from helpers import shredder_in_process

from shredder_core.cli.commands import cli
from shredder_core.errors import ShredderError

COMMANDS = typer.main.get_command(cli).commands
SINGLE_OPTIONS = [
    (name, option.opts[0])
    for name, command in COMMANDS.items()
    for option in command.params
    if option.param_type_name == "option" and not (option.multiple or option.is_flag)
]


def parse(command, *arguments):
    return COMMANDS[command].make_context(command, list(arguments)).params


def test_every_option_of_every_command_refuses_two_values():
    assert ("add", "--public") in SINGLE_OPTIONS
    for command, option in SINGLE_OPTIONS:
        with pytest.raises(ShredderError, match=f"{option} takes one value"):
            parse(command, option, "1", f"{option}=2")


def test_the_message_names_both_values(home):
    errors = shredder_in_process("add", "mine", "--public", "a", "--public", "b", expect=2).stderr
    assert errors == "Error: --public takes one value, but was given 'a' and 'b'. Keep one.\n"


def test_the_same_value_may_be_repeated():
    assert parse("run", "lenet-mnist", "--cut", "fc1", "--cut=fc1", "--json", "--json")["cut"] == "fc1"
    assert float(parse("run", "lenet-mnist", "--budget", "2", "--budget", "2.0")["budget"]) == 2


def test_a_secret_that_is_given_twice_is_not_printed():
    for command, option in (("serve", "--token"), ("app", "--access-code")):
        with pytest.raises(ShredderError, match="was given two"):
            parse(command, option, "first secret", option, "second secret")


def test_one_setting_cannot_be_given_two_values(home):
    errors = shredder_in_process("run", "lenet-mnist", "--set", "lambda=1", "--set", "lambda=2", expect=2).stderr
    assert "--set gives lambda both '1' and '2'" in errors


def test_private_labels_are_kept_in_order_and_a_repeat_counts_once(home, tmp_path, monkeypatch):
    recipes = []
    monkeypatch.setattr("shredder_core.cli.add._print_preview", lambda recipe, as_json: recipes.append(recipe))
    private = "--private", "race", "--private", "age", "--private", "race"
    shredder_in_process("add", "mine", "--data", tmp_path, *private, "--preview")
    assert recipes[0].private_names == ("race", "age")
