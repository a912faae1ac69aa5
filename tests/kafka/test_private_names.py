"""Only stream/kafka/wire/ may depend on aiokafka's insides, so that an upgrade has one place."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PUBLIC_MODULES = {"aiokafka", *(f"aiokafka.{n}" for n in ("abc", "errors", "structs"))}
PUBLIC_MODULES |= {"aiokafka.partitioner"}


def private_uses(source):
    """List imports of undocumented modules, and private attributes of anything but `self`."""
    nodes = list(ast.walk(ast.parse(source)))
    modules = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    modules = [module for module in modules if module.partition(".")[0] == "aiokafka"]
    attributes = [
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("_")
        and not node.attr.endswith("__")
        and node.attr not in ("_replace", "_asdict", "_fields")
        and ast.unparse(node.value) not in ("self", "cls")
    ]
    return [module for module in modules if module not in PUBLIC_MODULES] + (
        attributes if modules else []
    )


@pytest.mark.parametrize(
    "source", ["from aiokafka.conn import create_conn", "import aiokafka\nself._consumer._client"]
)
def test_the_check_notices_a_private_name(source):
    assert private_uses(source)


def test_no_source_outside_wire_uses_private_names_of_aiokafka():
    packages = "spamicity", "spamicity_cli", "stream", "trainer", "examples"
    files = [file for package in packages for file in (ROOT / package).rglob("*.py")]
    uses = {file: private_uses(file.read_text()) for file in files}
    assert {file.parent for file in files if uses[file]} == {ROOT / "stream/kafka/wire"}
