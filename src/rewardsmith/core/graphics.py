"""The system's GL libraries. Genesis loads them with no viewer, and fails obscurely without."""

import ctypes
import os
import sys

from rewardsmith.core.errors import RewardsmithError

# By Debian package. Importing Genesis needs the first kind, and building a renderer the second.
TO_IMPORT = {"libgl1": "libGL.so.1", "libxrender1": "libXrender.so.1"}
TO_RENDER = {"libegl1": "libEGL.so.1", "libegl-mesa0": "libEGL_mesa.so.0"}
_STAND_INS = {"libegl-mesa0": "libEGL_nvidia.so.0"}


def missing_libraries(rendering: bool) -> dict[str, str]:
    """The libraries that do not load, by package. Only an existing class builds a renderer."""
    if sys.platform != "linux":
        return {}
    with_egl = rendering and os.environ.get("PYOPENGL_PLATFORM", "egl") == "egl"
    return {
        package: library
        for package, library in (TO_IMPORT | TO_RENDER if with_egl else TO_IMPORT).items()
        if not (_loads(library) or _loads(_STAND_INS.get(package, library)))
    }


def installation(missing: dict[str, str]) -> str:
    return f"apt-get install {' '.join(missing)} (or your distribution's equivalent)"


def require_libraries(rendering: bool = False) -> None:
    if missing := missing_libraries(rendering):
        libraries = ", ".join(missing.values())
        raise RewardsmithError(f"Genesis needs {libraries}: {installation(missing)}")


def _loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
