"""What an asset needs from the place where its step runs."""

from abc import abstractmethod
from collections.abc import Iterable

import dagster as dg

from inference_assets.steps.messages import Report, Request


class ComputeResource(dg.ConfigurableResource):
    @abstractmethod
    def run(self, request: Request, context: dg.AssetExecutionContext | None = None) -> Report:
        """Serve the request. A sensor and `plan` have no context."""

    def begin(self, kind: str, requests: Iterable[Request]) -> None:
        """Start on what the run's next steps will ask for, where work can overlap. Once a kind."""
