"""A simulator's one warm child, replaced when the environment changes or the child grows."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from rewardsmith.core.errors import InputError, RewardsmithError
from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.events import emit
from rewardsmith.envs.bundles import readable_paths, unpack
from rewardsmith.workers.child.confinement import FULL_ISOLATION, available_isolation
from rewardsmith.workers.child.notes import Note
from rewardsmith.workers.child.process import Child, Stopped, one_line
from rewardsmith.workers.child.watchdog import Limits
from rewardsmith.workers.child.wire import Blobs, Json
from rewardsmith.workers.simulator import caches

PROGRAM = "rewardsmith.workers.simulator.program"
STALL_SECONDS = 300  # outside a reward
REWARD_LIMITS = Limits(seconds=10, new_bytes=2 << 30)
# Destroyed scenes leak. A child is replaced once it is past this size and has also grown by half
# since its first calls, so that a job that simply is large does not restart it every time.
RECYCLE_BYTES, RECYCLE_GROWTH = 2 << 30, 1.5


class Host:
    """Runs the simulator program's handlers on one device."""

    def __init__(self, store: Store, device: str) -> None:
        self._store = store
        self.device, _, self._gpu_index = device.partition(":")
        """`cpu` or `cuda`."""
        self.env_key: str | None = None
        """The environment that the child has opened."""
        self.opened_at = 0.0
        self._child: Child | None = None
        self._first_sizes: dict[str, int] = {}  # the child's, after each handler's first call

    def warm(self) -> None:
        """Have a child that imports Genesis now, before it is known what it will serve."""
        if self._child is None or not self._child.alive:
            self._start(caches.shared(self._store.settings), [])

    def call(
        self,
        env: ResolvedEnv,
        method: str,
        payload: Json,
        blobs: Blobs,
        *,
        job_id: str | None,
        should_stop: Callable[[], bool] | None = None,
        reward_limits: Limits = REWARD_LIMITS,
    ) -> tuple[Json, Blobs]:
        """Run a handler in a child that has `env` open. Its notices go to the job."""

        def ask(method: str, payload: Json, blobs: Blobs) -> tuple[Json, Blobs]:
            assert self._child is not None
            return self._child.call(
                method,
                payload,
                blobs,
                on_note=lambda note: self._pass_on(note, job_id),
                should_stop=should_stop,
                stall_seconds=STALL_SECONDS,
                limits=lambda note: None if note.get("lane") is None else reward_limits,
            )

        try:
            if env.key != self.env_key or not (self._child and self._child.alive):
                folder = self._start_for(env)
                definition = env.model_dump(mode="json", exclude_unset=True)
                self.env_key = ""  # a child that fails to open is not used again
                ask("open", {"env": definition, "folder": folder, "device": self.device}, {})
                self.env_key, self.opened_at = env.key, time.monotonic()
            answer = ask(method, payload, blobs)
        except RewardsmithError as error:
            if error.fault == "infrastructure" and not isinstance(error, Stopped):
                self.close()  # it is in an unknown state
            raise
        self._recycle_if_grown(method)
        return answer

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child, self.env_key, self._first_sizes = None, None, {}

    def _start_for(self, env: ResolvedEnv) -> str | None:
        """Have an unused child that may read the environment's files. Returns their folder."""
        settings = self._store.settings
        confined = available_isolation() == FULL_ISOLATION
        if env.bundle and not confined and not settings.allow_unconfined_uploads:
            raise InputError(
                "uploaded robot files can run code, and this machine cannot fully confine the "
                f"simulator (isolation: {available_isolation()}); the operator can accept that "
                "with REWARDSMITH_ALLOW_UNCONFINED_UPLOADS=1"
            )
        folder = unpack(self._store, env)
        if files := caches.user_files(env):
            self._start(
                caches.private(settings, files), [folder] if folder else readable_paths(env)
            )
        elif self.env_key is not None:
            self.close()
        self.warm()
        return str(folder) if folder else None

    def _start(self, cache: Path, readable: list[Path]) -> None:
        self.close()
        variables = caches.variables(cache)
        if self.device == "cuda":
            index = int(self._gpu_index or 0)
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            variables["CUDA_VISIBLE_DEVICES"] = visible.split(",")[index] if visible else str(index)
            variables["CUDA_CACHE_PATH"] = str(cache / "cuda")
            if order := os.environ.get("CUDA_DEVICE_ORDER"):
                variables["CUDA_DEVICE_ORDER"] = order
        self._child = Child(
            PROGRAM,
            readable=readable,
            writable=[cache],
            private=[self._store.settings.home],
            env=variables,
            cuda=self.device == "cuda",
        )

    def _recycle_if_grown(self, method: str) -> None:
        assert self._child is not None
        resident = self._child.resident_bytes
        self._first_sizes.setdefault(method, resident)
        if resident > max(RECYCLE_BYTES, RECYCLE_GROWTH * max(self._first_sizes.values())):
            self.close()
            self.warm()

    def _pass_on(self, note: Note, job_id: str | None) -> None:
        if job_id and (text := one_line(note.get("notice") or "")):
            with self._store.write() as session:
                emit(session, job_id, "notice", text=text)
