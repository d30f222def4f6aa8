"""A description's way from the user's disk, through the artifact store, to any worker.

A bundle is a zip with one folder for each entity: its robot file and all that the file needs.
"""

import hashlib
import json
import re
import tempfile
from pathlib import Path
from typing import Any

from sqlalchemy.exc import IntegrityError

from rewardsmith.core.errors import InputError
from rewardsmith.core.files import load_yaml, read_text
from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Upload
from rewardsmith.envs.adapter.source import code_folders, split_factory, visible_entries
from rewardsmith.envs.archive import check_size, extract_zip, write_zip
from rewardsmith.envs.resolve import UPLOAD_PREFIX, resolve
from rewardsmith.envs.robots.files import Finder, is_shipped
from rewardsmith.envs.robots.portable import PortableRobot

Files = dict[str, bytes | Path]
_DESCRIPTION = re.compile(r"""(?m)(?:^|[{,])[ \t]{0,16}["']?(?:entities|extends|python)["']? ?:""")


def pack(description_path: Path) -> bytes:
    """The upload for a description file on the user's own disk."""
    return pack_inline(_read_description(description_path), description_path.parent)


def pack_inline(description: dict[str, Any], folder: Path) -> bytes:
    """The upload for a description whose paths start in `folder`. It holds only what is used."""
    folder = folder.resolve()
    description = _with_absolute_paths(description, folder)
    description, files = _gather(description, folder, Finder(None))
    return write_zip({"env.json": json.dumps(description).encode(), **files})


def _with_absolute_paths(description: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A Python class stays on the disk, so its `python` and `paths` are made absolute."""

    def absolute(path: Any) -> str:
        return str((folder / Path(str(path)).expanduser()).resolve())

    description = {**description}
    if isinstance(description.get("python"), str):
        file, factory = split_factory(description["python"])
        description["python"] = f"{absolute(file)}:{factory}"
    if isinstance(description.get("paths"), list):
        description["paths"] = list(map(absolute, description["paths"]))
    return description


def store_upload(store: Store, content: bytes) -> Upload:
    """Keep a description, or a zip of one with its robot files. Equal content gets the same id."""
    if content.startswith(b"PK"):
        with tempfile.TemporaryDirectory() as scratch:
            env = _store_zip(store, content, Path(scratch).resolve())
    else:
        try:
            env = resolve(_description(content.decode("utf-8-sig")), store)
        except UnicodeDecodeError:
            raise InputError("the upload is neither UTF-8 text nor a zip") from None
    upload = Upload(
        id=UPLOAD_PREFIX + env.key[:16], env=env.model_dump(mode="json", exclude_unset=True)
    )
    try:
        with store.write() as session:
            session.add(upload)
    except IntegrityError:
        with store.read() as session:
            return session.get_one(Upload, upload.id)
    return upload


def unpack(store: Store, env: ResolvedEnv) -> Path | None:
    """The folder with an environment's robot files, fetched once for each machine."""
    if env.bundle is None:
        return None
    folder = store.settings.cache / "robots" / Path(env.bundle).stem
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            whole = Path(scratch, "bundle")
            extract_zip(store.artifacts.read(env.bundle), whole)
            try:
                whole.rename(folder)
            except OSError:
                if not folder.exists():  # else another worker was quicker
                    raise
    return folder


def readable_paths(env: ResolvedEnv) -> list[Path]:
    """What the simulator must be able to read to import a user's class."""
    if env.python_class is None:
        return []
    home = Settings().home
    folders = code_folders(env.python_class)
    entries = [entry for folder in folders for entry in visible_entries(folder, home)]
    return [split_factory(env.python_class.python)[0], *entries]


def _store_zip(store: Store, content: bytes, scratch: Path) -> ResolvedEnv:
    root = scratch / "upload"
    extract_zip(content, root)
    try:
        path = _find_description(root)
        description, files = _gather(_read_description(path), path.parent, Finder(root))
    except InputError as error:
        raise InputError(str(error).replace(f"{root}/", "")) from None
    env = resolve(description, store, attached=files)
    if not files or env.description is None:
        return env

    if env.bundle:  # it extends an earlier upload, whose other robots stay
        earlier = scratch / "earlier"
        extract_zip(store.artifacts.read(env.bundle), earlier)
        replaced = {name.partition("/")[0] for name in files}
        for file in earlier.rglob("*"):
            if file.is_file() and file.relative_to(earlier).parts[0] not in replaced:
                files[file.relative_to(earlier).as_posix()] = file
    bundle = write_zip(files)
    env.bundle = f"bundles/{hashlib.sha256(bundle).hexdigest()[:32]}.zip"
    store.artifacts.write(env.bundle, bundle)
    return env


def _gather(data: dict[str, Any], folder: Path, finder: Finder) -> tuple[dict[str, Any], Files]:
    """The description with its paths pointing into a bundle, and that bundle's files."""
    data = json.loads(json.dumps(data))  # a copy in which no YAML alias is shared
    if re.fullmatch(r"[^\n]+\.(py|md)", str(data.get("reference"))):
        data["reference"] = read_text(finder.require("reference", data["reference"], [folder]))

    files: Files = {}
    entities = data.get("entities")
    if not isinstance(entities, dict) or len(entities) > 64:
        return data, files  # the schema says what is wrong
    for name, entity in entities.items():
        file = entity.get("file") if isinstance(entity, dict) else None
        if isinstance(file, str) and not is_shipped(file) and name.isidentifier():
            robot = PortableRobot(finder.require("robot file", file, [folder]), finder)
            entity["file"] = f"{name}/{robot.name}"
            files[entity["file"]] = robot.to_bytes()
            files |= {f"{name}/{asset}": path for asset, path in robot.assets.items()}
            check_size(files)
    return data, files


def _find_description(root: Path) -> Path:
    """The topmost description. A ROS package holds many other YAML files."""
    found = [
        path
        for path in sorted(root.rglob("*"))
        if path.suffix.lower() in (".yaml", ".yml", ".json")
        and path.is_file()
        and _DESCRIPTION.search(path.read_text("utf-8-sig", errors="replace"))
    ]
    if not found:
        raise InputError("the zip holds no description; draft one with `rewardsmith env init`")
    depth = min(len(path.parts) for path in found)
    found = [path for path in found if len(path.parts) == depth]
    named = [path for path in found if path.stem.lower() == "env"] or found
    if len(named) > 1:
        names = " and ".join(path.name for path in named[:2])
        raise InputError(f"the zip holds several descriptions ({names}); name one env.yaml")
    return named[0]


def _read_description(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return _description(text)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


def _description(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("<"):
        raise InputError("this is a robot file; describe it first with `rewardsmith env init`")
    data = load_yaml(text)
    if not isinstance(data, dict):
        raise InputError("a description is a YAML mapping, with fields such as name and entities")
    return data
