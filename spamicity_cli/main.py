"""The entry point. A command's module is imported only when it runs, which keeps `--help` quick."""

import atexit
import gc
import json
import os
import shlex
import sys
from contextlib import suppress
from importlib.metadata import distribution, version
from urllib.parse import unquote, urlsplit

from cyclopts import App, CycloptsError, Parameter, UnknownCommandError

from spamicity.errors import SpamicityError

EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_INTERRUPTED = 130

COMMANDS = {
    "demo": "Show the path from pages to verdicts, on synthetic sites and an embedded broker.",
    "generate": "Write synthetic hosts or sites, to try things on.",
    "extract": "Turn web archives into one record a host.",
    "review": "Label the hosts that teach a model most, on a local web page.",
    "train": "Train a model on labelled hosts and publish it to a registry.",
    "evaluate": "Measure a model on labelled hosts.",
    "compare": "Cross-validate recipes, selectors and baselines on your own table.",
    "retrain": "Train a candidate, and promote it only if it is no worse.",
    "models": "List, show, promote, roll back, shadow and prune models.",
    "score": "Write a JSON verdict for each row of a file.",
    "ingest": "Turn the pages on a Kafka topic into host records.",
    "serve": "Label the host records on a Kafka topic.",
    "send": "Send a file's rows to Kafka as host records.",
    "replay": "Return dead letters to the input topic.",
    "blocklist": "Write the hosts labelled spam as filter rules for a crawler.",
    "lookup": "Answer over HTTP whether hosts are blocked.",
    "why": "Explain one host's verdict.",
    "unblock": "Make the published verdicts agree with the overrides file.",
    "retract": "Undo a bad model or feed by judging its hosts again.",
}

_EXTRAS_OF_COMMANDS = {
    "compare": "train",
    "demo": "demo",
    "evaluate": "report",
    "extract": "crawl",
    "generate": "demo",
    "ingest": "ingest",
    "lookup": "lookup",
    "retrain": "train",
    "review": "review",
    "score": "tables",
    "send": "tables",
    "train": "train",
}
_EXTRAS_OF_MODULES = {
    "aws_msk_iam_sasl_signer": "msk",
    "dask": "cluster",
    "distributed": "cluster",
    "s3fs": "s3",
}
"""Only an option needs these, so the command's own extra does not bring them."""


def app_for(arguments: list[str]) -> App:
    app = App(
        name="spamicity",
        help="A web-spam filter for crawl pipelines.",
        version=lambda: version("spamicity"),
        default_parameter=Parameter(negative=()),
        suppress_keyboard_interrupt=False,
    )
    for place, (name, summary) in enumerate(COMMANDS.items()):
        # A summary would hide the chosen command's own, longer help.
        shown = None if arguments[:1] == [name] else summary
        app.command(f"spamicity_cli.{name}:{name}", name=name, help=shown, sort_key=place)
    return app


def run(arguments: list[str]) -> int:
    """Run one command line and return its exit status. A user's mistake becomes one line."""
    try:
        status = app_for(arguments)(
            arguments, result_action="return_value", exit_on_error=False, print_error=False
        )
        sys.stdout.flush()
    except UnknownCommandError as error:  # Its own message would import every command.
        choices = [name for name in error.app or () if not name.startswith("-")]
        return _fail(f"unknown command; choose from {', '.join(choices)}", EXIT_USAGE)
    except CycloptsError as error:
        return _fail(f"{error} See --help.", EXIT_USAGE)
    except BrokenPipeError:  # As in `spamicity score FILE | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILED
    except (SpamicityError, OSError) as error:
        return _fail(str(error))
    except ImportError as error:  # cyclopts wraps the failure of a command's own imports.
        module = (getattr(error.__cause__ or error, "name", None) or "").partition(".")[0]
        extra = _EXTRAS_OF_MODULES.get(module) or _EXTRAS_OF_COMMANDS.get(arguments[0])
        if extra is None or not module:
            raise
        return _fail(f"this needs {module}; install the [{extra}] extra: {_install_command(extra)}")
    except KeyboardInterrupt:
        return _fail("interrupted", EXIT_INTERRUPTED)
    return status or 0


def _install_command(extra: str) -> str:
    """Write a command that adds an extra, from wherever pip got this installation."""
    origin = json.loads(distribution("spamicity").read_text("direct_url.json") or "{}")
    requirement, options = f"spamicity[{extra}]", []
    if "vcs_info" in origin:
        source = origin["vcs_info"]
        requirement += f" @ {source['vcs']}+{origin['url']}@{source['commit_id']}"
    elif origin.get("dir_info", {}).get("editable"):
        requirement, options = f"{unquote(urlsplit(origin['url']).path)}[{extra}]", ["--editable"]
    elif origin:
        requirement += f" @ {origin['url']}"
    return shlex.join([sys.executable, "-m", "pip", "install", *options, requirement])


def _fail(message: str, status: int = EXIT_FAILED) -> int:
    print("spamicity:", *message.split(), file=sys.stderr)
    return status


def main() -> None:
    # A batch makes tens of thousands of objects that die by themselves, so collecting is waste.
    gc.set_threshold(100_000)
    status = EXIT_FAILED
    atexit.register(lambda: _exit_at_once(status))  # The first to be registered runs last.
    status = run(sys.argv[1:])
    sys.exit(status)


def _exit_at_once(status: int) -> None:
    """Skip Python's teardown. It is slow, and crashes a thread that still waits for a broker."""
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)
