"""The `inference-assets` command: what each subcommand does and prints."""

from inference_assets.cli.signals import stopped_by_signals


def main() -> None:
    with stopped_by_signals():
        from inference_assets.cli import commands  # Ctrl-C may come during the imports too.

        commands.main()
