"""Write the reference page from the commands' help and the Python API's docstrings."""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module

from cyclopts import App, Argument

import spamicity
from spamicity_cli.main import COMMANDS, app_for

PYTHON_NAMES = (
    *(f"spamicity.{name}" for name in spamicity.__all__),
    "spamicity.explain.contributions",
    "stream.verdicts.lookup.Lookup",
    "stream.verdicts.lookup.Answer",
    "trainer.ICFSUSClassifier",
)
SHARED_GROUPS = ("Tables", "Training", "Topics", "Kafka")
"""These groups of options are the same in many commands, so each is described once."""

_PAGE = """\
# Reference

<!-- Written by `python -m deploy.generate`. Edit the source, not this file. -->

Every option of the services, and every Kafka and topic option, is also an environment variable:
`--input-topic` is `SPAMICITY_INPUT_TOPIC`. The option wins, and an empty variable counts as unset.
The exit status is 0 on success, 1 on a failure, and 2 for a mistake in the command line.

## Commands

{index}

{commands}

## Shared options

{shared}

## Python

{python}
"""


def reference_page() -> str:
    shared: dict[str, dict[str, str]] = {group: {} for group in SHARED_GROUPS}
    commands = [_command(name, command, shared) for name, command in _commands()]
    index = [f"| [`{name}`](#spamicity-{name}) | {text} |" for name, text in COMMANDS.items()]
    return _PAGE.format(
        index="\n".join(["| Command | What it does |", "| --- | --- |", *index]),
        commands="\n\n".join(commands),
        shared="\n\n".join(
            f"### {group} options\n\n{_table(list(rows.values()))}"
            for group, rows in shared.items()
        ),
        python="\n\n".join(map(_python_name, PYTHON_NAMES)),
    )


def _commands() -> Iterator[tuple[str, App]]:
    for name in COMMANDS:
        command = app_for([name])[name]
        yield name, command
        for part in command:
            if not part.startswith("-"):
                yield f"{name} {part}", command[part]


def _command(name: str, command: App, shared: dict[str, dict[str, str]]) -> str:
    """Describe a command, and add the rows of its shared options to `shared`."""
    rows, groups = [], []
    arguments = []
    if command.default_command:
        arguments = command.assemble_argument_collection(parse_docstring=True)
    for argument in filter(lambda argument: argument.show, arguments):
        group = argument.parameter.group[0].name
        if group in shared:
            groups.append(group)
            shared[group].setdefault(argument.names[0], _row(argument))
        else:
            rows.append(_row(argument))
    summary = inspect.cleandoc(command.help).partition("\nParameters\n")[0].strip()
    parts = [f"### spamicity {name}", summary, _table(rows) if rows else ""]
    if groups:
        links = (f"[{group}](#{group.lower()}-options)" for group in dict.fromkeys(groups))
        parts.append(f"Shared options: {', '.join(links)}.")
    return "\n\n".join(filter(None, parts))


def _row(argument: Argument) -> str:
    meaning = " ".join((argument.parameter.help or "").split()).replace("|", r"\|")
    if argument.get_choices():
        meaning += f" One of {', '.join(f'`{choice}`' for choice in argument.get_choices())}."
    for variable in argument.parameter.env_var:
        meaning += f" Also `{variable}`."
    default = argument.field_info.default
    is_shown = isinstance(default, str | int | float) and not isinstance(default, bool)
    shown = "required" if argument.required else f"`{default}`" if is_shown else ""
    return f"| `{argument.names[0]}` | {shown} | {meaning.strip()} |"


def _table(rows: list[str]) -> str:
    return "\n".join(["| Option | Default | Meaning |", "| --- | --- | --- |", *rows])


def _python_name(path: str) -> str:
    module, _, name = path.rpartition(".")
    value = getattr(import_module(module), name)
    parts = [f"### {path}", _signature(name, value), inspect.cleandoc(value.__doc__)]
    members = vars(value).items() if inspect.isclass(value) else ()
    methods = [
        f"- `{member}{_parameters(function)}`: {' '.join(function.__doc__.split())}"
        for member, function in members
        if inspect.isfunction(function) and function.__doc__ and not member.startswith("_")
    ]
    return "\n\n".join(filter(None, [*parts, "\n".join(methods)]))


def _signature(name: str, value: object) -> str:
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    return "" if is_error else f"`{name}{_parameters(value)}`"


def _parameters(function: object) -> str:
    """Give a signature without annotations, whose text differs between versions of Python."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return re.sub(r"<[^>]*>", "...", str(inspect.Signature(parameters)))
