"""A stored job as files again, which `rewardsmith run` takes from the export's folder."""

import io
import zipfile
from typing import Any

import yaml

from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Job
from rewardsmith.envs.resolve import UPLOAD_PREFIX

_HEADING = "# To repeat this job with its recorded replies, set `model: replay:transcript`.\n"


def job_files(store: Store, job: Job) -> dict[str, bytes | str]:
    """`job.yaml`, the rewards that it names, and `env/` with the description and its robots."""
    env, spec = ResolvedEnv.model_validate(job.env), dict(job.spec)
    files: dict[str, bytes | str] = {
        "env/env.yaml": _yaml(env.definition.model_dump(mode="json", exclude_unset=True))
    }
    if env.bundle:
        with zipfile.ZipFile(io.BytesIO(store.artifacts.read(env.bundle))) as bundle:
            files |= {f"env/{name}": bundle.read(name) for name in bundle.namelist()}

    built_in = isinstance(spec["env"], str) and not spec["env"].lower().startswith(UPLOAD_PREFIX)
    spec["env"], spec["metric"] = env.name if built_in else "env/env.yaml", job.metric
    if job.model:
        # A folder of recordings stays behind on the server; the transcript comes along.
        spec["model"] = "replay:transcript" if job.model.startswith("replay:") else job.model
    if spec.get("baseline") is not None:
        files["rewards/baseline.py"], spec["baseline"] = spec["baseline"], "rewards/baseline.py"
    if rewards := {f"rewards/{n}.py": text for n, text in enumerate(spec.get("rewards", []))}:
        files |= rewards
        spec["rewards"] = list(rewards)
    return files | {"job.yaml": _HEADING + _yaml(spec)}


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines as a block, as a person would."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _yaml(data: dict[str, Any]) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
