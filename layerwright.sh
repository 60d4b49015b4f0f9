#!/usr/bin/env bash
# Installs Layerwright into .venv beside this script, with Qt's system libraries on Debian and Ubuntu, and runs it.
#
#   ./layerwright.sh [ARGUMENTS]        the layerwright command; with no arguments, the window
#   ./layerwright.sh test [ARGUMENTS]   the tests
#   ./layerwright.sh install EXTRAS     only installs, with extras such as cuda13 or test,lint
set -euo pipefail
home=$(cd "$(dirname "$0")" && pwd)
venv=$home/.venv

QT_PACKAGES="libegl1 libgl1 libx11-6 libdbus-1-3 libfontconfig1 libfreetype6 libglib2.0-0 libxkbcommon0 fonts-dejavu-core
libx11-xcb1 libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-randr0 libxcb-render-util0 libxcb-render0
libxcb-shape0 libxcb-shm0 libxcb-sync1 libxcb-util1 libxcb-xfixes0 libxcb-xkb1 libxkbcommon-x11-0"

# Elsewhere, the window itself names whatever is missing.
system_packages() {
    command -v apt-get >/dev/null || return 0
    local missing=() package as_root=()
    for package in "$@"; do
        # Newer releases add t64 to some names.
        dpkg-query -W -f '${Status}\n' "$package" "${package}t64" 2>/dev/null | grep "ok installed" >/dev/null ||
            [ "${PIPESTATUS[1]}" = 0 ] || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing system packages: ${missing[*]}" >&2
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq >&2 && "${as_root[@]}" apt-get install -y -qq "${missing[@]}" >&2 ||
        echo "That failed. If something is missing below, run as root: apt-get install ${missing[*]}" >&2
}

# A marker for each extra says that it was installed from this pyproject.toml.
install() {
    local extras=${1:-} extra stale=
    for extra in base ${extras//,/ }; do
        cmp -s "$home/pyproject.toml" "$venv/installed-$extra" || stale=1
    done
    [ -n "$stale" ] || return 0
    system_packages $QT_PACKAGES $([[ $extras == *test* ]] && echo g++ nodejs)
    python3 -c 'import ensurepip' 2>/dev/null || system_packages python3-venv
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Layerwright needs Python 3.11 or later.")'
    echo "Installing Layerwright into $venv" >&2
    [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
    "$venv/bin/pip" install --quiet --editable "$home${extras:+[$extras]}" >&2
    # pip compiles what it installs, but not the sources of an editable install.
    "$venv/bin/python" -m compileall -q "$home/engine" "$home/app" "$home/resources" >&2 || true
    for extra in base ${extras//,/ }; do
        cp "$home/pyproject.toml" "$venv/installed-$extra"
    done
}

case "${1:-}" in
install) install "${2:-}" ;;
test) install test; cd "$home"; exec "$venv/bin/pytest" -n auto "${@:2}" ;;
*) install; exec "$venv/bin/layerwright" "$@" ;;
esac
