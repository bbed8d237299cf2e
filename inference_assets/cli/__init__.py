"""The `inference-assets` command: what each subcommand does and prints."""

import time

from inference_assets.cli.signals import stopped_by_signals

# When the command started, by `time.perf_counter`. `plan` takes its own start-up for a run's.
began = time.perf_counter()


def main() -> None:
    global began
    began = time.perf_counter()
    with stopped_by_signals():
        from inference_assets.cli import commands  # Ctrl-C may come during the imports too.

        commands.main()
