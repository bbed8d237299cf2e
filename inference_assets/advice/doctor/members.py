"""Check each member against the registry, and each product's models together."""

from collections.abc import Callable, Iterator
from functools import partial

from inference_assets.advice.doctor.findings import Finding, finding, has_failed
from inference_assets.config.ensemble import Member
from inference_assets.config.replacing import Replacing
from inference_assets.config.schema import Config, Mlflow
from inference_assets.errors import some_of
from inference_assets.models.registry.manifest import Manifest
from inference_assets.models.registry.replacing import with_replacements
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

        def replaced(product: str, challenger: Replacing) -> str:
            champion = registry.pin(config.products[product].ensemble)
            own = with_replacements(
                champion, challenger, lambda uri: registry.models_of([Member(model=uri)])[0]
            )
            changes = zip(champion.models, own.models, strict=True)
            new = [model.uri for old, model in changes if model != old]
            return f"It is the champion with {some_of(new, 3) or 'the same versions'}."

        for product, declared in config.products.items():
            checks = (partial(resolved, member) for member in declared.ensemble.members)
            found = [finding(f"{product}: member", check, _REMEDY) for check in checks]
            yield from found
            if check_models and not has_failed(found):
                yield finding(f"{product}: models", partial(together, check_models, product))
            for name, challenger in declared.challengers.items():
                if isinstance(challenger, Replacing):
                    own_checks = [partial(replaced, product, challenger)]
                else:
                    own_checks = [partial(resolved, member) for member in challenger.members]
                for own_check in own_checks:
                    one = finding(f"{product}: challenger {name}", own_check, _REMEDY)
                    yield one.model_copy(update={"state": "warning"}) if has_failed([one]) else one
