"""Finds out, before Qt is loaded, whether it could start here. Qt itself would abort the process."""

import ctypes
import os
import sys
from collections.abc import Mapping

# Each library with its Debian and its Fedora package.
Packages = dict[str, tuple[str, str]]

COMMON: Packages = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl"),
    "libGL.so.1": ("libgl1", "libglvnd-glx"),
    "libX11.so.6": ("libx11-6", "libX11"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig"),
    "libfreetype.so.6": ("libfreetype6", "freetype"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon"),
}
BY_PLATFORM: dict[str, Packages] = {
    "xcb": {
        "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb"),
        "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor"),
        "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm"),
        "libxcb-image.so.0": ("libxcb-image0", "xcb-util-image"),
        "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms"),
        "libxcb-randr.so.0": ("libxcb-randr0", "libxcb"),
        "libxcb-render-util.so.0": ("libxcb-render-util0", "xcb-util-renderutil"),
        "libxcb-render.so.0": ("libxcb-render0", "libxcb"),
        "libxcb-shape.so.0": ("libxcb-shape0", "libxcb"),
        "libxcb-shm.so.0": ("libxcb-shm0", "libxcb"),
        "libxcb-sync.so.1": ("libxcb-sync1", "libxcb"),
        "libxcb-util.so.1": ("libxcb-util1", "xcb-util"),
        "libxcb-xfixes.so.0": ("libxcb-xfixes0", "libxcb"),
        "libxcb-xkb.so.1": ("libxcb-xkb1", "libxcb"),
        "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11"),
    },
    "wayland": {
        "libwayland-client.so.0": ("libwayland-client0", "libwayland-client"),
        "libwayland-cursor.so.0": ("libwayland-cursor0", "libwayland-cursor"),
    },
}

WITHOUT_A_WINDOW = "The command line needs no window: see `layerwright --help`."


def obstacle(environment: Mapping[str, str] = os.environ) -> str | None:
    """Why no window can open, and what to do about it."""
    if not sys.platform.startswith("linux"):
        return None
    chosen = environment.get("QT_QPA_PLATFORM", "").split(";")[0].split(":")[0]
    platform = chosen or ("wayland" if environment.get("WAYLAND_DISPLAY") else "xcb")
    reasons = []
    needed = COMMON | BY_PLATFORM.get(platform, {})
    if missing := {library: packages for library, packages in needed.items() if not can_load(library)}:
        debian, fedora = (" ".join(dict.fromkeys(names)) for names in zip(*missing.values(), strict=True))
        reasons.append(
            f"The window needs system libraries that are missing: {', '.join(missing)}. Install them:\n"
            f"  Debian, Ubuntu:  sudo apt-get install {debian}\n"
            f"  Fedora:          sudo dnf install {fedora}"
        )
    display = environment.get("DISPLAY")
    if platform == "xcb" and not display:
        reasons.append("There is no display: DISPLAY and WAYLAND_DISPLAY aren't set. Over SSH, connect with `ssh -X`.")
    elif platform == "xcb" and display and not missing and not _answers(display):
        reasons.append(f"The display {display!r}, which DISPLAY names, doesn't answer or refuses the connection.")
    return "\n".join([*reasons, WITHOUT_A_WINDOW]) if reasons else None


def can_load(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def _answers(display: str) -> bool:
    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(os.fsencode(display), ctypes.byref(ctypes.c_int())))
    # A working connection stays open: a server resets itself when its last client leaves, and Qt would miss it.
    return not xcb.xcb_connection_has_error(connection)
