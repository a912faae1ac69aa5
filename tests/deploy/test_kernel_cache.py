"""Kernels in an installation that its user cannot write to."""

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
