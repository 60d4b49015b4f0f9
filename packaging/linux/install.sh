#!/bin/sh
# Adds the bundle, where it lies, to this user's menu and commands, and has it open .lwproj files.
#
#   ./install.sh            run it again after moving the folder
#   ./install.sh --remove   undoes that; the folder, projects and settings stay
set -eu
here=$(cd "$(dirname "$0")" && pwd)
data=${XDG_DATA_HOME:-$HOME/.local/share}
entry=$data/applications/layerwright.desktop
type=$data/mime/packages/layerwright.xml
icon=$data/icons/hicolor/scalable/apps/layerwright.svg
link=$HOME/.local/bin/layerwright

case "${1:-}" in
"")
    mkdir -p "${entry%/*}" "${type%/*}" "${icon%/*}" "${link%/*}"
    cp "$here/layerwright.xml" "$type"
    cp "$here/layerwright.svg" "$icon"
    # A desktop entry is unescaped twice: as a string, then as a command.
    program=$(printf %s "$here/layerwright" | sed -e 's/["`$\\]/\\&/g' -e 's/\\/\\\\/g' -e 's/%/%%/g')
    { grep -v '^Exec=' "$here/layerwright.desktop"; printf 'Exec="%s" %%f\n' "$program"; } >"$entry"
    [ -e "$link" ] || ln -sf "$here/layerwright" "$link"
    [ "$link" -ef "$here/layerwright" ] || echo "$link is another installation's, and stays as it is." >&2
    echo "Layerwright is in the menu, and opens .lwproj files."
    ;;
--remove)
    rm -f "$entry" "$type" "$icon"
    [ "$(readlink "$link")" != "$here/layerwright" ] || rm "$link"
    ;;
*)
    echo "Usage: $0 [--remove]" >&2
    exit 2
    ;;
esac
[ ! -d "${type%/*}" ] || update-mime-database "$data/mime" || echo "Opening by double click needs shared-mime-info." >&2
update-desktop-database -q "$data/applications" 2>/dev/null || true
