"""What `doctor` can ask a workspace without starting a job, and its tiny jobs."""

import datetime as dt
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePosixPath
from uuid import uuid4

from databricks.sdk import WorkspaceClient
from databricks.sdk.errors import NotFound
from mlflow.models import Model

from inference_assets.advice.doctor.findings import Caution, Finding, Unchecked, finding, has_failed
from inference_assets.advice.doctor.members import member_findings
from inference_assets.compute.clusters import ClusterResource, cluster_key, cluster_resources
from inference_assets.compute.databricks.job_cluster import refuse_an_old_runtime
from inference_assets.compute.databricks.libraries import libraries
from inference_assets.compute.databricks.machines import node_types, nodes_of, runtime_of
from inference_assets.compute.databricks.placement import clusters_in_use, settings_of
from inference_assets.compute.databricks.uploads import launcher_path, upload_launcher
from inference_assets.compute.databricks.volume import Volume
from inference_assets.compute.databricks.workspace import connected, redacted
from inference_assets.compute.deployment import resources_for, serve_alone
from inference_assets.config.schema import Config, Mlflow
from inference_assets.errors import ConfigError, SetupError, did_you_mean
from inference_assets.models.bundle.environment import requirement_lines
from inference_assets.models.inputs.binding import Input, bind
from inference_assets.models.pyfunc.params import typed_params
from inference_assets.models.registry.manifest import Manifest
from inference_assets.models.registry.stores import download
from inference_assets.steps.messages import DoctorRequest

_ONLY_LIVE = "Only a job can tell. Add --live."
_PATIENCE_SECONDS = 10


def workspace_findings(config: Config, date: dt.date, is_live: bool) -> Iterator[Finding]:
    yield (valid := finding("compute", partial(_keys_fit, config)))
    with connected(_PATIENCE_SECONDS) as workspace:
        visit, found = _Visit(workspace, config), [valid]
        for each in visit.findings():
            found.append(each)
            yield each.model_copy(update={"message": redacted(workspace, each.message)})
        if is_live and has_failed(found):
            yield Finding(name="--live", state="skipped", message="Mend the failures first.")
        elif is_live:
            yield from visit.live_findings(date)


class _Visit:
    def __init__(self, workspace: WorkspaceClient, config: Config) -> None:
        self._workspace, self._config, self._settings = workspace, config, settings_of(config)
        self._volume = Volume(workspace.files, f"{self._settings.volume}/doctor-{uuid4().hex}")
        self._columns: list[str] | None = None

    def findings(self) -> Iterator[Finding]:
        config = self._config
        remedy = "Check DATABRICKS_HOST and the token or the client's secret."
        yield (signed_in := finding("credentials", self._credentials, remedy))
        if has_failed([signed_in]):
            return
        remedy = "Create the Volume, and grant READ VOLUME and WRITE VOLUME on it."
        yield finding("volume", self._writable, remedy)
        yield finding("launcher", self._launcher, "Give the principal Workspace access.")
        yield finding("storage", self._storage, "Create it, and grant USE CATALOG and USE SCHEMA.")
        declared = cluster_resources(config)
        with suppress(ConfigError):  # `compute` has reported it
            for name in clusters_in_use(config):
                check = partial(self._cluster, name, declared[cluster_key(name)])
                yield finding(f"cluster {name}", check, f"Correct clusters.{name}.")
        for variable, place in self._settings.secrets.items():
            check = partial(self._secret, *place.split("/"))
            yield finding(f"secret {variable}", check, "Create the scope, and grant READ on it.")
        yield finding("source", self._source, "Correct features.source, or grant SELECT on it.")
        # As a job would have them.
        stores = Mlflow(
            tracking_uri=config.mlflow.tracking_uri or "databricks",
            registry_uri=config.mlflow.registry_uri,
        )
        yield from member_findings(config, stores, self._models)

    def live_findings(self, date: dt.date) -> Iterator[Finding]:
        """A cluster starts with one worker, and all that a job leaves goes in one folder."""
        config, settings = self._config, self._settings
        tiny = {
            name: each.model_copy(
                update={"workers": 1, "cores": each.cores // each.workers, "min_workers": None}
            )
            for name, each in config.clusters.items()
        }
        compute = settings.model_copy(update={"volume": self._volume.root})
        config = config.model_copy(update={"compute": compute, "clusters": tiny})
        kinds = {tiny[name].model_dump_json(): name for name in reversed(clusters_in_use(config))}
        with self._own_folder(), self._launcher_removed():
            for name in [*([] if settings.cluster else [None]), *reversed(kinds.values())]:
                request = DoctorRequest(config=config, date=date, cluster=name)
                for each in _of_a_job(request):
                    yield each.model_copy(update={"name": f"{name or 'serverless'}: {each.name}"})

    def _credentials(self) -> str:
        return f"{self._workspace.current_user.me().user_name} at {self._workspace.config.host}."

    def _writable(self) -> str:
        with self._own_folder():
            self._volume.write("probe", b"probe")
            self._volume.read("probe")
        return f"{self._settings.volume} can be written."

    @contextmanager
    def _own_folder(self) -> Iterator[None]:
        """The folders above it go too, if they were made for it."""
        above = (
            Volume(self._volume.api, str(each)) for each in PurePosixPath(self._volume.root).parents
        )
        made = list(takewhile(lambda each: each.root.count("/") > 4 and not each.exists(), above))
        with self._volume.for_a_while():
            yield
        for each in made:
            with suppress(OSError):  # a run has begun to use it
                each.api.delete_directory(each.root)

    def _launcher(self) -> str:
        with self._launcher_removed():
            folder = upload_launcher(self._workspace, self._volume).rpartition("/")[0]
        return f"{folder} can hold the file that a job starts from."

    @contextmanager
    def _launcher_removed(self) -> Iterator[None]:
        try:
            yield
        finally:
            with suppress(NotFound):
                self._workspace.workspace.delete(launcher_path(self._workspace, self._volume))

    def _storage(self) -> str:
        if isinstance(storage := self._config.storage, str):
            raise Unchecked(_ONLY_LIVE)
        if (name := storage.name.replace("`", "")).count(".") != 1:
            raise Unchecked(_ONLY_LIVE)
        me = self._workspace.current_user.me()
        if self._workspace.schemas.get(name).owner in (
            me.user_name,
            *(g.display for g in me.groups or ()),
        ):
            return f"The principal owns {name}."
        grants = self._workspace.grants.get_effective("schema", name, principal=me.user_name)
        assigned = (
            each for own in grants.privilege_assignments or () for each in own.privileges or ()
        )
        held = {each.privilege.value for each in assigned if each.privilege}
        if "ALL_PRIVILEGES" not in held and not held >= {"USE_SCHEMA", "CREATE_TABLE"}:
            raise SetupError(
                f"The principal cannot create tables in {name}. Run: GRANT USE SCHEMA, CREATE "
                f"TABLE ON SCHEMA {storage.name} TO `{me.user_name}`"
            )
        return f"The principal can create tables in {name}."

    def _cluster(self, name: str, cluster: ClusterResource) -> str:
        refuse_an_old_runtime(name, runtime := runtime_of(self._workspace, cluster))
        if cluster.existing_cluster_id:
            return f"It exists, with the runtime {runtime}."
        runtimes = [
            str(each.key) for each in self._workspace.clusters.spark_versions().versions or ()
        ]
        if runtime not in runtimes and ":" not in runtime:  # as in a policy's auto:latest-lts
            near = did_you_mean(runtime, runtimes)
            raise ConfigError(f"The workspace has no runtime {runtime}.{near} Correct `runtime`.")
        known, nodes = node_types(self._workspace), nodes_of(cluster)
        for node in set(nodes) - known.keys():
            near = did_you_mean(node, known)
            raise ConfigError(f"The workspace has no node type {node}.{near} Correct `node_type`.")
        slots = cluster.cores // cluster.workers
        if cluster.node_type in nodes and slots > (cores := known[nodes[0]].num_cores):
            raise Caution(f"A worker has {slots} task slots on {cores:g} cores. Lower `cores`.")
        return f"The workspace has its runtime{' and its node type' if nodes else ''}."

    def _secret(self, scope: str, key: str) -> str:
        if key not in (keys := [str(s.key) for s in self._workspace.secrets.list_secrets(scope)]):
            raise ConfigError(f"The scope {scope} has no {key}.{did_you_mean(key, keys)} Add it.")
        return f"The scope {scope} has {key}."

    def _source(self) -> str:
        config, source = self._config, self._config.features.source
        if source.format in ("images", "tfrecord") and "/Volumes/" not in str(source.path):
            raise Caution("Python opens these files, and Unity Catalog lets it only in a Volume.")
        if (name := (source.table or "").replace("`", "")).count(".") != 2:
            raise Unchecked(_ONLY_LIVE)
        features = config.features
        columns = [str(each.name) for each in self._workspace.tables.get(name).columns or ()]
        self._columns = columns + ([] if features.date_column else [features.date])
        labels = (config.for_product(product).features.label for product in config.products)
        named = filter(None, [*features.output_columns, *labels])
        bind(dict.fromkeys(map(Input, named), "The config"), self._columns)
        return f"It has {len(columns):,} columns, with those that the config names."

    def _models(self, product: str, manifest: Manifest) -> str:
        """Their libraries may not be on this machine, so none is loaded."""
        folders = {m.uri: download(m, Path(self._config.state_dir)) for m in manifest.models}
        needs = {uri: requirement_lines(folder) for uri, folder in folders.items()}
        warnings = libraries(needs, self._settings.requirements).warnings
        for model in manifest.models:
            if model.params:
                typed_params(model.uri, Model.load(folders[model.uri]), model.params)
        for model in manifest.models if self._columns else ():
            schema = Model.load(folders[model.uri]).get_input_schema()
            is_named = schema and schema.has_input_names() and not schema.is_tensor_spec()
            names = list(map(str, schema.required_input_names())) if is_named else []
            if isinstance(model.inputs, dict):
                names = [*(n for n in names if n not in model.inputs), *model.inputs.values()]
            wanted = [*(model.inputs if isinstance(model.inputs, tuple) else names), *model.when]
            bind(dict.fromkeys(map(Input, wanted), model.uri), self._columns or ())
        if warnings:
            raise Caution(" ".join(warnings))
        inputs = " The source has their signatures' inputs." if self._columns else ""
        return f"All {len(folders):,} download, and can share one environment.{inputs}"


def _keys_fit(config: Config) -> str:
    resources_for(config)
    return "Its keys fit together."


def _of_a_job(request: DoctorRequest) -> list[Finding]:
    found: list[Finding] = []

    def run() -> str:
        report = serve_alone(request)
        found.extend(map(Finding.model_validate, report.result["findings"]))
        if report.warnings:
            raise Caution(" ".join(report.warnings))
        return f"It ran: {report.metadata['databricks_run']}"

    return [finding("job", run), *found]
