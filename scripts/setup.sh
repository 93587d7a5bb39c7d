# Sourced by the other scripts. `set_up [EXTRA]` makes sure that $bin holds the package, and that extra if given.

root=$(CDPATH='' cd -- "$(dirname -- "$0")/.." && pwd -P)
venv=$root/.venv
bin=$venv/bin

find_python() {
    for candidate in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            printf '%s\n' "$candidate"
            return
        fi
        [ -z "${PYTHON:-}" ] || break
    done
    echo "Python 3.11 or later is needed. Install it, or point PYTHON at it." >&2
    return 1
}

set_up() {
    # An environment holds absolute paths, so it is of no use once the checkout has moved or its Python has gone.
    if [ "$(cat "$venv/made-for" 2>/dev/null)" != "$root" ] || [ ! -x "$bin/python" ]; then
        python=$(find_python)
        echo "Creating $venv" >&2
        "$python" -m venv --clear "$venv" >&2
        printf '%s\n' "$root" >"$venv/made-for"
    fi
    stamp=$venv/installed-${1:-package}
    wanted=$(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)
    if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing reactiform${1:+[$1]}" >&2
        (cd "$root" && "$bin/python" -m pip install --quiet --disable-pip-version-check --no-input --no-compile \
            -c constraints.txt -e ".${1:+[$1]}") >&2
        printf '%s\n' "$wanted" | tee "$venv/installed-package" >"$stamp"
    fi
}
