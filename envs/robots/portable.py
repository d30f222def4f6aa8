"""A URDF or MJCF export, rewritten as one file that Genesis can load on any machine."""

import re
from pathlib import Path, PurePosixPath
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from rewardsmith.core.errors import InputError, unknown_name
from rewardsmith.envs.robots.files import Finder

MAX_XML_BYTES = 8 * 2**20
MAX_XML_DEPTH = 256
_IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".tga", ".tif", ".tiff", ".ktx")
_ASSETS = (".stl", ".obj", ".dae", ".glb", ".gltf", ".ply", ".msh", ".skn", ".bin", *_IMAGES)
# How each kind of mesh names the files that it needs beside it.
_COMPANIONS = {
    ".obj": rb"(?m)^mtllib +([^\r\n]{1,255})",
    ".mtl": rb"(?m)^[ \t]{0,16}map_\w{1,8} +([^\r\n]{1,255})",
    ".dae": rb"<init_from>([^<]{1,255})<",
    ".gltf": rb'"uri" ?: ?"([^"]{1,255})"',
}


class PortableRobot:
    """A robot with its includes inlined, and every file that it needs under a relative name."""

    def __init__(self, path: Path, finder: Finder) -> None:
        self.assets: dict[str, Path] = {}
        """Each mesh and texture, by the name that `xml` now gives it."""
        self._finder = finder
        self._folder = path.parent
        self._folders: dict[Path, int] = {}
        self._read: set[Path] = set()
        self._bytes_read = 0

        self.xml = self._parse(path)
        self.is_urdf = self.xml.tag == "robot"
        self.name = path.stem + (".urdf" if self.is_urdf else ".xml")
        if self.is_urdf:
            self.xml.attrib.setdefault("name", path.stem)
            self._rewrite_urdf()
        elif self.xml.tag == "mujoco":
            self._rewrite_mjcf()
        else:
            raise InputError(f"{path.name} is neither URDF nor MJCF: it holds <{self.xml.tag}>")

    def to_bytes(self) -> bytes:
        return bytes(ElementTree.tostring(self.xml, encoding="utf-8"))

    def _parse(self, path: Path) -> Element:
        self._read.add(path)
        self._bytes_read += path.stat().st_size
        if self._bytes_read > MAX_XML_BYTES:
            raise InputError(f"{path.name}: a robot's XML may hold {MAX_XML_BYTES >> 20} MiB")
        try:
            parser = ElementTree.XMLParser(target=_Builder(path.name))
            root: Element = ElementTree.fromstring(path.read_bytes(), parser)
        except (ElementTree.ParseError, LookupError, ValueError, OSError) as error:
            raise InputError(f"{path.name} is not readable XML: {error}") from None
        # Xacro evaluates Python, so it is never run here.
        if any("xacro" in element.tag for element in root.iter()):
            raise InputError(f"{path.name} uses xacro; expand it first: xacro FILE -o robot.urdf")
        return root

    def _rewrite_urdf(self) -> None:
        # Genesis has no use for other tools' sections, and fails on some of them.
        kept = ("link", "joint", "material", "properties")
        self.xml[:] = [element for element in self.xml if element.tag in kept]
        links = {link.get("name", "") for link in self.xml.iterfind("link")}
        for end in (*self.xml.iterfind("joint/parent"), *self.xml.iterfind("joint/child")):
            if (link := end.get("link", "")) not in links:
                raise InputError(f"{self.name}: {unknown_name('link', link[:200], links)}")
        for material in list(self.xml.iter("material")):
            for texture in material.findall("texture"):
                if not self._finder.find(texture.get("filename", ""), [self._folder]):
                    material.remove(texture)
        for element in self.xml.iter():
            if element.tag in ("mesh", "texture"):
                self._adopt(element, "filename", [self._folder])
            elif element.tag == "include":
                raise InputError(f"{self.name}: URDF has no <include>")

    def _rewrite_mjcf(self) -> None:
        homes: dict[Element, Path] = {}
        self._inline(self.xml, self._folder, homes, depth=0)
        folders: dict[str, str] = {}
        for compiler in self.xml.iter("compiler"):
            compiler.attrib.pop("strippath", None)
            for name in compiler.attrib.keys() & {"assetdir", "meshdir", "texturedir"}:
                folders[name] = compiler.attrib.pop(name).replace("\\", "/")
        for element, home in homes.items():
            if element.tag in ("model", "plugin"):
                raise InputError(f"{self.name}: Genesis does not support <{element.tag}>")
            own = "texturedir" if element.tag == "texture" else "meshdir"
            within = folders.get(own, folders.get("assetdir", ""))
            for attribute in [name for name in element.attrib if name.startswith("file")]:
                if element.tag in ("mesh", "texture", "hfield") and attribute == "file":
                    # MuJoCo names an asset after its file, whose spelling may be about to change.
                    stem = PurePosixPath(element.attrib["file"].replace("\\", "/")).stem
                    element.attrib.setdefault("name", stem)
                self._adopt(element, attribute, [self._folder, home], within)

    def _inline(self, parent: Element, home: Path, homes: dict[Element, Path], depth: int) -> None:
        """Replace each <include> by its content, and note which folder each element came from."""
        if depth > MAX_XML_DEPTH:
            raise InputError(f"{self.name} is nested more than {MAX_XML_DEPTH} levels deep")
        children: list[Element] = []
        for child in parent:
            if child.tag == "include":
                path = self._finder.require("include", child.get("file", ""), [self._folder, home])
                if path in self._read:
                    raise InputError(f"{path.name} is included more than once")
                included = self._parse(path)
                self._inline(included, path.parent, homes, depth + 1)
                children.extend(included)
            else:
                homes[child] = home
                self._inline(child, home, homes, depth + 1)
                children.append(child)
        parent[:] = children

    def _adopt(self, element: Element, key: str, folders: list[Path], within: str = "") -> None:
        reference = element.get(key, "")
        path = self._finder.find(f"{within}/{reference}", folders) if within else None
        path = path or self._finder.require(element.tag, reference, folders)
        if path.suffix.lower() not in _ASSETS:
            raise InputError(f"{reference!r} is not a mesh or a texture")
        folder = f"assets/{self._folders.setdefault(path.parent, len(self._folders))}"
        name = f"{folder}/{path.stem}{path.suffix.lower()}"
        element.set(key, name)
        self._add(name, path)

    def _add(self, name: str, path: Path) -> None:
        if name in self.assets:
            return
        self.assets[name] = path
        pattern = _COMPANIONS.get(path.suffix.lower())
        for match in dict.fromkeys(re.findall(pattern, path.read_bytes()) if pattern else ()):
            companion = PurePosixPath(unquote(match.decode(errors="replace").strip()))
            below = not companion.is_absolute() and ".." not in companion.parts
            wanted = companion.suffix.lower() in (".mtl", ".bin", *_IMAGES)
            if below and wanted and companion.suffix.lower() != path.suffix.lower():
                found = self._finder.follow(path.parent, str(companion))
                if found and "\\" not in str(companion):
                    self._add(str(PurePosixPath(name).parent / companion), found)


class _Builder(ElementTree.TreeBuilder):
    """Refuses what no robot needs and what could exhaust a parser: entities and deep nesting."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self._depth = 0

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self._depth += 1
        if self._depth > MAX_XML_DEPTH:
            raise InputError(f"{self._name} is nested more than {MAX_XML_DEPTH} levels deep")
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag)

    def doctype(self, *_: str) -> None:
        raise InputError(f"{self._name}: remove its <!DOCTYPE>, which robot files do not need")
