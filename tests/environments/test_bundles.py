"""Uploads: real exports are accepted, and nothing reaches outside the zip."""

import io
import random
import stat
import zipfile
from xml.etree import ElementTree

import pytest

from rewardsmith.core.errors import InputError
from rewardsmith.envs import archive
from rewardsmith.envs.bundles import pack, store_upload, unpack
from rewardsmith.envs.resolve import resolve
from rewardsmith.envs.robots.files import prepare
from tests.environments.exports import CUBE, MJCF, urdf, write

DESCRIPTION = "extends: cartpole-swingup\nentities: {robot: {file: urdf/table.urdf}}\n"


def package(mesh="package://table/meshes/top plate.obj"):
    return {
        "env.yaml": DESCRIPTION,
        "config/controllers.yaml": "rate: 50",
        "urdf/table.urdf": urdf(mesh),
        "meshes/top plate.obj": "mtllib top.mtl\n" + CUBE,
        "meshes/top.mtl": "newmtl top",
    }


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in files.items():
            file.writestr(name, content)
    return buffer.getvalue()


def mesh_of(store, upload, entity="robot"):
    """The first mesh of an uploaded robot, where a worker finds it."""
    env = resolve(upload.id, store)
    robot = prepare(env.description.entities[entity].file, unpack(store, env))
    mesh = ElementTree.parse(robot).find(".//mesh")
    return robot.parent / (mesh.get("filename") or mesh.get("file"))


@pytest.mark.parametrize(
    "mesh",
    [
        "package://table/meshes/top plate.obj",
        "package://meshes/top%20plate.obj",
        "$(find table)/meshes/top plate.obj",
        "../meshes/top plate.obj",
        "meshes/top plate.obj",
        r"..\Meshes\TOP PLATE.OBJ",
        r"C:\cad\table\meshes\top plate.obj",
        "file:///opt/ros/share/table/meshes/top plate.obj",
    ],
)
def test_every_spelling_of_a_mesh_path_gives_the_same_upload(store, tmp_path, mesh):
    write(tmp_path / "renamed", package(mesh))
    upload = store_upload(store, zipped(package(mesh)))

    assert upload.id == store_upload(store, zipped(package())).id
    assert upload.id == store_upload(store, pack(tmp_path / "renamed/env.yaml")).id
    assert mesh_of(store, upload).read_text().endswith(CUBE)
    assert mesh_of(store, upload).with_name("top.mtl").exists()


def test_zips_from_macos_and_windows_equal_a_clean_one(store):
    files = package()
    windows = {name.replace("/", "\\"): text.replace("\n", "\r\n") for name, text in files.items()}
    windows |= {"meshes\\top plate.obj": files["meshes/top plate.obj"], "meshes\\": ""}
    windows["env.yaml"] = "\ufeff" + windows["env.yaml"]
    macos = {f"My Robot/{name}": text for name, text in files.items()}
    macos |= {"__MACOSX/._env.yaml": DESCRIPTION, "My Robot/.DS_Store": "\0"}
    assert len({store_upload(store, zipped(each)).id for each in (files, windows, macos)}) == 1


def test_macos_names_are_utf8_and_decomposed_without_saying_so(store):
    files = package("../meshes/é.obj") | {"meshes/XXX.obj": CUBE}
    content = zipped(files).replace(b"XXX", "e\u0301".encode())
    assert mesh_of(store, store_upload(store, content)).read_text() == CUBE


def test_pack_takes_only_what_the_robot_uses(tmp_path):
    write(tmp_path, package() | {"meshes/notes.txt": "private", "mine.py": "CODE"})
    write(tmp_path, {"env.yaml": DESCRIPTION + "reference: mine.py"})
    with zipfile.ZipFile(io.BytesIO(pack(tmp_path / "env.yaml"))) as file:
        names = {name.rpartition("/")[2] for name in file.namelist()}
        assert b'"reference": "CODE"' in file.read("env.json")
    assert names == {"env.json", "table.urdf", "top plate.obj", "top.mtl"}

    write(tmp_path, package("../meshes/notes.txt"))
    with pytest.raises(InputError, match="not a mesh"):
        pack(tmp_path / "env.yaml")


def test_an_upload_can_extend_another_and_add_a_robot(store):
    first = store_upload(store, zipped(package()))
    description = f"extends: {first.id}\nentities: {{other: {{file: scene.xml}}}}"
    second = store_upload(store, zipped(MJCF | {"env.yaml": description}))
    assert mesh_of(store, second).exists()
    assert mesh_of(store, second, "other").read_text() == CUBE
    assert resolve({"extends": first.id, "dt": 0.01}, store).bundle == first.env["bundle"]


def test_no_robot_reaches_a_file_outside_its_zip(store, tmp_path):
    write(tmp_path, {"secret.obj": CUBE, "secret.xml": "<mujoco/>"})
    for way in (str(tmp_path), f"file://{tmp_path}", "../" * 20 + str(tmp_path)):
        including = f'<mujoco><include file="{way}/secret.xml"/></mujoco>'
        meshdir = f'<mujoco><compiler meshdir="{way}"/><mesh file="secret.obj"/></mujoco>'
        for files in (
            package(f"{way}/secret.obj"),
            package(f"package://{way}/secret.obj"),
            package() | {"urdf/table.urdf": including},
            package() | {"urdf/table.urdf": meshdir},
            {"env.yaml": DESCRIPTION.replace("urdf/table.urdf", f"'{way}/secret.xml'")},
        ):
            with pytest.raises(InputError, match="is missing"):
                store_upload(store, zipped(files))


def link():
    entry = zipfile.ZipInfo("meshes/link.obj")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


REFUSED = {
    "missing mesh": (
        package("package://table/meshes/top_plate.obj"),
        r"top_plate\.obj' is missing; the nearest is 'meshes/top plate\.obj'",
    ),
    "parent": ({"../env.yaml": ""}, "outside the zip"),
    "parent on Windows": ({"a\\..\\..\\env.yaml": ""}, "outside the zip"),
    "absolute": ({"/env.yaml": ""}, "outside the zip"),
    "drive": ({"C:/env.yaml": ""}, "outside the zip"),
    "link": ({link(): "elsewhere"}, "is a link"),
    "file and folder": ({"a": "", "a/b": ""}, "twice"),
    "many": (dict.fromkeys(map(str, range(archive.MAX_FILES + 1)), ""), "at most 5,000 files"),
    "no description": ({"table.urdf": urdf("")}, "env init"),
    "two descriptions": ({"a.yaml": DESCRIPTION, "b.yaml": DESCRIPTION}, "several"),
    "bad YAML": ({"env.yaml": DESCRIPTION + "entities: 1"}, r"^env\.yaml: line 3"),
    "bad XML": (package() | {"urdf/table.urdf": "<robot>\n<link"}, "line 2"),
    "xacro": (
        package()
        | {"urdf/table.urdf": '<robot xmlns:x="http://ros.org/wiki/xacro"><x:if/></robot>'},
        "expand it first",
    ),
    "entities": (package() | {"urdf/table.urdf": "<!DOCTYPE r [<!ENTITY a 'b'>]><r/>"}, "DOCTYPE"),
    "deep XML": (package() | {"urdf/table.urdf": "<robot>" * 5000}, "levels deep"),
    "include cycle": (
        package() | {"urdf/table.urdf": '<mujoco><include file="table.urdf"/></mujoco>'},
        "more than once",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_zip_is_refused_with_its_cause(store, case):
    files, message = REFUSED[case]
    with pytest.raises(InputError, match=message):
        store_upload(store, zipped(files))


def test_a_zip_cannot_unpack_to_more_than_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 2**20)
    bomb = zipped({"big": bytes(2**23)})
    with pytest.raises(InputError, match="at most 1 MiB"):
        archive.extract_zip(bomb, tmp_path)
    understated = bomb.replace((2**23).to_bytes(4, "little"), (10).to_bytes(4, "little"))
    with pytest.raises(InputError, match="damaged"):
        archive.extract_zip(understated, tmp_path)
    assert (tmp_path / "big").stat().st_size <= 10


def test_a_damaged_upload_is_refused_or_still_whole(store):
    rng, clean = random.Random(0), zipped(package())
    refused = 0
    for _ in range(200):
        content = bytearray(clean)
        for _ in range(rng.randint(1, 3)):
            content[rng.randrange(len(content))] = rng.randrange(256)
        try:
            assert mesh_of(store, store_upload(store, bytes(content))).read_text().endswith(CUBE)
        except InputError:
            refused += 1
    assert 0 < refused < 200
