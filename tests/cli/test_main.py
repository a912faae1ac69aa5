import shlex
import subprocess
import sys

import pytest

from spamicity_cli.main import COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, command):
    status, out, _ = cli(command, "--help")
    assert status == 0
    assert f"spamicity {command}" in out


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["tarin"], 2, "choose from demo"),
        (["models", "--registry", "none"], 2, "choose from list, show"),
        (["generate", "--hosts", "many"], 2, "--hosts"),
        (["serve", "--port", "99999"], 1, "--port"),
        (["serve", "--bootstrap", "127.0.0.1:1"], 1, "--registry"),
        (["serve", "--registry", "none"], 1, "--bootstrap"),
        (["serve", "--registry", "none", "--bootstrap", "127.0.0.1:1"], 1, "spamicity train"),
        (["train", "absent.csv", "--registry", "none"], 1, "absent.csv"),
    ],
)
def test_a_mistake_gives_one_line_that_names_it(tmp_path, arguments, status, cause):
    command = [sys.executable, "-m", "spamicity_cli", *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    [line] = result.stderr.splitlines()
    assert cause in line
    assert (result.returncode, result.stdout) == (status, "")


@pytest.mark.parametrize("name", ["train", "review"])
def test_a_missing_extra_is_named_that_brings_all_the_command_needs(tmp_path, name):
    hide = "import sys; sys.modules['pyarrow'] = None; import spamicity_cli.__main__"
    command = [sys.executable, "-c", hide, name, "hosts.csv", "--registry", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    cause, _, command = result.stderr.partition(" extra: ")
    assert cause == f"spamicity: this needs pyarrow; install the [{name}]"
    *pip, requirement = shlex.split(command)
    assert pip[:4] == [sys.executable, "-m", "pip", "install"]
    assert f"[{name}]" in requirement
    assert "/" in requirement  # By its name alone, pip would look for it in a public index.


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("main", {"numba", "numpy", "pydantic"}), ("serve", {"sklearn", "pyarrow", "pandas"})],
)
def test_help_and_serving_import_only_what_they_need(module, heavy):
    program = f"import sys, spamicity_cli.{module}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not heavy.intersection(imported)


def test_the_process_ends_without_a_teardown_that_could_crash_its_threads():
    program = """
import atexit
from spamicity_cli import main

class Witness:
    def __del__(self):
        print("torn down")

def command(arguments):
    main.witness = Witness()
    atexit.register(print, "cleaned up")
    return 3

main.run = command
main.main()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (3, "cleaned up\n")
