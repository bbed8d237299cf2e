"""Start the products' steps of one kind together, so that their waits overlap."""

from collections.abc import Callable, Iterator

import dagster as dg

from inference_assets.config.schema import Config
from inference_assets.orchestration.daily import steps_of_the_run
from inference_assets.orchestration.project import Project
from inference_assets.steps.messages import Request

Naming = Callable[[Config, str], str]


def begin_together(
    context: dg.AssetExecutionContext,
    project: Project,
    name_of: Naming,
    after: Naming,
    request_for: Callable[..., Request],
) -> None:
    """For each product whose asset `name_of` is in the run, and no longer waits for `after`."""

    def requests() -> Iterator[Request]:
        config, steps = project.config, steps_of_the_run(context)
        done = context.instance.all_logs(context.run.run_id, dg.DagsterEventType.STEP_SUCCESS)
        unfinished = steps.keys() - {entry.step_key for entry in done}
        for product in config.products:
            own, above = (config.scoped(each(config, product)) for each in (name_of, after))
            if own in unfinished and above not in unfinished:
                yield request_for(product=product, **steps[own])

    if _has_the_process_to_itself(context, project):
        project.compute(context).begin(name_of.__name__, requests())


def _has_the_process_to_itself(context: dg.AssetExecutionContext, project: Project) -> bool:
    """Steps in other processes could not see our threads, and other assets may share our Spark."""
    job = context.job_def
    needs = (getattr(each, "required_resource_keys", ()) for each in job.graph.node_defs)
    are_ours = all(project.compute_key in keys for keys in needs)
    return "in_process" in job.executor_def.name and are_ours
