"""Compare the packages that models were logged with against those that are installed."""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

# Builds of one package under other names.
_BUILD = re.compile(r"-(cpu|gpu|skinny|macos|headless|binary)$")
# A model logged inside Spark lists these, and changing them would break the run.
_RUNTIME = re.compile(r"pyspark(-.*)?|py4j|delta-spark|databricks-connect|dagster(-.*)?")
_INDEX_OPTION = re.compile(r"(-i|-f|--index-url|--extra-index-url|--find-links)[ =]")
# A password or a token, which a warning must not show.
_LOGIN = re.compile(r"://(?!git@)[^/]*@")
_NAME, _VERSION = re.compile(r"(?m)^Name: *(\S+)"), re.compile(r"(?m)^Version: *(\S+)")
_MOST_SHOWN = 6


def requirement_lines(model: Path) -> list[str]:
    file = model / "requirements.txt"
    text = file.read_text(encoding="utf-8-sig") if file.exists() else ""
    lines = re.sub(r"(^|\s)#.*|\s--hash=\S+", "", text.replace("\\\n", " "), flags=re.MULTILINE)
    return [line.strip() for line in lines.splitlines() if line.strip()]


def belongs_to_the_runtime(name: str) -> bool:
    return bool(_RUNTIME.fullmatch(canonicalize_name(name)))


@cache
def installed_versions() -> dict[str, str]:
    """`Distribution.metadata` would also parse every package's README, which is much slower."""
    versions = {}
    for each in reversed(list(distributions())):
        text = next(filter(None, map(each.read_text, ("METADATA", "PKG-INFO", ""))), "")
        if (name := _NAME.search(text)) and (version := _VERSION.search(text)):
            versions[name[1]] = version[1]
    return versions


def mismatch(
    by_model: Mapping[str, Sequence[str]],
    installed: Mapping[str, str] | None = None,
    place: str = "here",
) -> str | None:
    """What differs and the command that mends it, or None if nothing does."""
    wishes: dict[str, dict[Requirement, str]] = {}
    askers = {line: uri for uri, lines in by_model.items() for line in lines}
    for line, uri in askers.items():
        if wanted := _parsed(line):
            wishes.setdefault(_package(wanted.name), {})[wanted] = uri
    if not wishes:
        return None
    found = {_package(n): (n, v) for n, v in (installed or installed_versions()).items()}
    differences, commands, contested = [], [], []
    for package, asked in sorted(wishes.items()):
        name, version = found.get(package, (None, None))
        unmet = [each for each in asked if not (version and each.specifier.contains(version, True))]
        if not unmet:
            continue
        wanted = unmet[0]
        state = f"{version} is" if version else "it is not"
        differences.append(
            f"{asked[wanted]} asks for {wanted.name}{wanted.specifier}, but {state} installed"
        )
        versions = SpecifierSet({clause for each in asked for clause in each.specifier})
        if _cannot_hold(versions):
            contested.append(wanted.name)
        else:
            extras = ",".join(sorted({extra for each in asked for extra in each.extras}))
            # By its name alone, pip would take a stranger's package for a private one.
            origin = f" @ {wanted.url}" if wanted.url else versions
            commands.append(f"{name or wanted.name}{f'[{extras}]' if extras else ''}{origin}")
    if not differences:
        return None
    more = len(differences) - _MOST_SHOWN
    shown = "; ".join(differences[:_MOST_SHOWN]) + (f"; and {more} more" if more > 0 else "")
    message = f"The packages {place} differ from those that were logged: {shown}."
    if contested:
        message += (
            f" The models disagree on {', '.join(contested)}; log them again with one version."
        )
    indexes = [word for line in askers if _INDEX_OPTION.match(line) for word in line.split()]
    command = shlex.join(
        _LOGIN.sub("://", word) for word in ("pip", "install", *indexes, *commands)
    )
    return f"{message} Run: {command}" if commands else message


def _cannot_hold(versions: SpecifierSet) -> bool:
    if hasattr(versions, "is_unsatisfiable"):  # a cluster may have an older `packaging`
        return versions.is_unsatisfiable()
    pins = [each.version for each in versions if each.operator == "==" and "*" not in each.version]
    return bool(pins) and not any(versions.filter(pins, prereleases=True))


def _package(name: str) -> str:
    return _BUILD.sub("", canonicalize_name(name))


def _parsed(line: str) -> Requirement | None:
    """None for an option, a file, and what does not apply."""
    with suppress(InvalidRequirement):
        wanted = Requirement(line)
        if belongs_to_the_runtime(wanted.name) or (wanted.marker and not wanted.marker.evaluate()):
            return None
        if _package(wanted.name) == "mlflow":  # a later one loads what an earlier one logged
            wanted.specifier = SpecifierSet(
                re.sub(r"==([\d.]*\d)(\.\*)?", r">=\1", str(wanted.specifier))
            )
        return wanted
    return None
