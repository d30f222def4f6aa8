"""The command lines in shell blocks parse, and what they name in the repository exists."""

import contextlib
import re
import shlex
from importlib.util import find_spec
from itertools import takewhile

from typer import Exit
from typer.main import get_command

from rewardsmith.cli.main import app
from tests.docs.pages import blocks, for_each
from tests.stack import ROOT

SHELL = blocks("sh", "bash", "shell", "console")
# The program's name where a command can begin: not in a path, a URL or `pip install`.
_START = re.compile(r"(?:^|[|;&(]|\$ |uv run )\s*(?:\w+=\S* +)*(?:\S*bin/)?rewardsmith +(?=(.*))")


def command_lines(block):
    """The arguments of each `rewardsmith`, up to a comment, a redirection or the next command."""
    for line in block.text.replace("\\\n", " ").splitlines():
        for rest in _START.findall(line):
            words = shlex.shlex(re.sub(r" \d>", " >", rest), posix=True, punctuation_chars=True)
            words.whitespace_split = True
            yield list(takewhile(lambda word: word.strip("();<>|&"), words))


def parse(arguments):
    """Raises the CLI's own usage error. No verb runs."""
    command = get_command(app)
    while hasattr(command, "commands") and not arguments[0].startswith("-"):
        assert arguments[0] in command.commands, f"there is no verb {arguments[0]!r}"
        command, arguments = command.commands[arguments[0]], arguments[1:]
    with contextlib.suppress(Exit):  # --help and --version
        context = command.make_context(command.name, list(arguments))
        assert not hasattr(command, "commands"), f"unexpected {context.args}"


@for_each("arguments", [line for block in SHELL for line in command_lines(block)], ids=" ".join)
def test_a_command_line_parses(arguments):
    parse(arguments)


def test_the_files_and_benchmarks_that_commands_name_exist():
    text = "\n".join(block.text for block in SHELL)
    paths = re.findall(r"(?<![\w/.])(?:examples|benchmarks|tests)/[\w./-]+(?![\w./*$<{-])", text)
    modules = re.findall(r"-m (benchmarks[\w.]*)", text)
    assert paths and modules
    assert [path for path in paths if not (ROOT / path).exists()] == []
    assert [module for module in modules if not find_spec(module)] == []
