# What the scripts share: the project's folders, and installing Debian's packages.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck disable=SC2034 # read by the scripts that source this file
build=${DEVTRACE_BUILD:-$root/build}

say() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
  say "$@"
  exit 1
}

# need_packages NAME...: installs those of Debian's packages that are missing.
need_packages() {
  if ! command -v apt-get >/dev/null; then
    say "this system has no apt-get; it needs its own versions of Debian's $*"
    return
  fi
  local name missing=() as_root=()
  for name in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] ||
      missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq \
    -o DPkg::Lock::Timeout=300 --no-install-recommends "${missing[@]}" >/dev/null
}

# need_listed_packages GROUP...: installs the groups that scripts/lib/packages.txt lists.
need_listed_packages() {
  local group names=()
  for group in "$@"; do
    mapfile -t -O "${#names[@]}" names < <(awk -v group="$group" '$1 == group { print $2 }' \
      "$root/scripts/lib/packages.txt")
  done
  ((${#names[@]} == 0)) || need_packages "${names[@]}"
}

# working_nvcc: prints the path of nvcc, unless there is none or its toolkit has gone.
working_nvcc() {
  nvcc --version >/dev/null 2>&1 && command -v nvcc
}

# nvcc_from_wheels FOLDER: unpacks NVIDIA's wheels there if need be, and prints the path of nvcc.
nvcc_from_wheels() {
  local wheels=$1 python=python3 list=$root/scripts/lib/cuda-wheels.txt
  if ! cmp -s "$list" "$wheels/complete"; then
    say "taking nvcc from NVIDIA's wheels on PyPI, into $wheels"
    rm -rf "$wheels"
    if ! "$python" -c 'import pip' 2>/dev/null; then
      "$python" -m venv "$wheels" >&2 || return
      python=$wheels/bin/python
    fi
    PIP_REQUIRE_VIRTUALENV=0 PIP_ROOT_USER_ACTION=ignore "$python" -m pip install --quiet \
      --disable-pip-version-check --no-deps --no-user --target "$wheels/packages" -r "$list" >&2 &&
      cp "$list" "$wheels/complete" || return
  fi
  echo "$wheels/packages/nvidia/cu13/bin/nvcc"
}
