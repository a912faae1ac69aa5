"""The disk cache of kernels, on a read-only disk and after an upgrade."""

import os
import subprocess
import sys

from tests.deploy.files import tool

_PROGRAM = """
from spamicity.kernels import kernel

@kernel
def successor(number):
    return number + 1

print(successor(1), "loaded" if successor.stats.cache_hits else "compiled")
"""


def test_kernel_on_a_read_only_disk_is_loaded_if_it_was_cached_and_else_compiled(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(_PROGRAM)
    read_only = [tool("bwrap"), "--ro-bind", "/", "/", "--dev", "/dev"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}

    def output(*sandbox):
        return subprocess.check_output([*sandbox, sys.executable, program], env=env, text=True)

    assert output(*read_only) == "2 compiled\n"
    assert output() == "2 compiled\n"
    assert output(*read_only) == "2 loaded\n"
    cache = tmp_path / "cache"
    cache.mkdir()
    with_own_cache = [*read_only, "--tmpfs", cache, "--setenv", "XDG_CACHE_HOME", cache]
    assert output(*with_own_cache) == "2 loaded\n"


def test_loading_a_kernel_does_not_import_scipys_linear_algebra(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(f"{_PROGRAM}import sys; print('scipy.linalg' in sys.modules)")
    outputs = [subprocess.check_output([sys.executable, program], text=True) for _ in range(2)]
    assert outputs[1] == "2 loaded\nFalse\n"


_KERNEL = """
from spamicity.kernels import kernel
from toy.steps import Pair, add

@kernel
def total(pair):
    return add(pair[0], pair[1])

print(total(Pair(1, 2)), "loaded" if total.stats.cache_hits else "compiled")
"""
_STEPS = """
from collections import namedtuple
from spamicity.kernels import step
from toy.constants import BONUS

Pair = {name} = namedtuple("{name}", "a b")

@step
def add(a, b):
    return a + b + BONUS
"""


def test_a_kernel_is_compiled_again_after_an_upgrade_of_any_file_that_it_draws_on(tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    (package / "sums.py").write_text(_KERNEL)

    def output(bonus, name):
        (package / "constants.py").write_text(f"BONUS = {bonus}\n")
        (package / "steps.py").write_text(_STEPS.format(name=name))
        command = [sys.executable, "-B", "-c", "import toy.sums"]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    assert output(0, "Old") == "3 compiled\n"
    assert output(0, "Old") == "3 loaded\n"
    assert output(4, "Old") == "7 compiled\n"
    assert output(4, "Renamed") == "7 compiled\n"


def test_programs_share_their_kernels_whatever_else_they_import():
    digest = "spamicity.pages.content._describe._cache._cache_file._source_stamp"
    programs = (
        f"import {first}, spamicity.pages.content; print({digest})"
        for first in ("spamicity", "spamicity.scorer")
    )
    assert len({subprocess.check_output([sys.executable, "-c", each]) for each in programs}) == 1
