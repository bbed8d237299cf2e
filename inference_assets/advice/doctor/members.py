"""Check each member against the registry, and each product's models together."""

from collections.abc import Callable, Iterator
from functools import partial

from inference_assets.advice.doctor.findings import Finding, finding, has_failed
from inference_assets.config.ensemble import Member
from inference_assets.config.schema import Config, Mlflow
from inference_assets.errors import some_of
from inference_assets.models.registry.manifest import Manifest
from inference_assets.models.registry.resolving import Registry
from inference_assets.models.registry.stores import lacking_store, using

_REMEDY = "Check `mlflow` and its credentials."


def member_findings(
    config: Config, stores: Mlflow, check_models: Callable[[str, Manifest], str] | None
) -> Iterator[Finding]:
    with using(stores):
        if missing := lacking_store():
            message = f"There is no {missing}. Correct mlflow.tracking_uri."
            yield Finding(name="mlflow", state="FAILED", message=message)
            return
        registry = Registry()

        def resolved(member: Member) -> str:
            return f"{member.model} is {some_of((m.uri for m in registry.models_of([member])), 3)}."

        def together(check: Callable[[str, Manifest], str], product: str) -> str:
            return check(product, registry.pin(config.products[product].ensemble))

        for product, declared in config.products.items():
            checks = (partial(resolved, member) for member in declared.ensemble.members)
            found = [finding(f"{product}: member", check, _REMEDY) for check in checks]
            yield from found
            if check_models and not has_failed(found):
                yield finding(f"{product}: models", partial(together, check_models, product))
            for name, challenger in declared.challengers.items():
                for member in challenger.members:
                    one = finding(
                        f"{product}: challenger {name}", partial(resolved, member), _REMEDY
                    )
                    yield one.model_copy(update={"state": "warning"}) if has_failed([one]) else one
