# Set-up that the scripts share. Source it; it moves to the root of the checkout.
# shellcheck shell=bash

set -euo pipefail
script=$(realpath "$0")
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

say() { printf '==> %s\n' "$*" >&2; }

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

say_what_is_needed() {
  cat >&2 <<TEXT
==> The scripts are made for Debian 12 and 13. Building Ingot needs GCC 12, CMake 3.25 and LLVM 19,
    and this step needs what Debian calls: $*
    The wheel and the tarballs need none of that: see docs/deploying.md.
TEXT
}

# Installs those of the named Debian packages that are missing.
need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say_what_is_needed "$@"
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  [[ $(cat /etc/debian_version) == 1[23]* ]] || say_what_is_needed "${missing[@]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# need_venv FOLDER REQUIREMENTS...: keeps a virtual environment in step with those files.
need_venv() {
  local folder=$1 file arguments=()
  shift
  cat "$@" | cmp -s - "$folder/installed.txt" && return
  need_packages ca-certificates python3 python3-venv
  say "Installing the Python packages of $* into $folder"
  [[ -x $folder/bin/pip ]] || python3 -m venv "$folder"
  for file in "$@"; do arguments+=(-r "$file"); done
  "$folder/bin/pip" install --quiet --disable-pip-version-check "${arguments[@]}"
  cat "$@" >"$folder/installed.txt"
}

# Prints the comment at the top of the calling script.
usage() { sed -n '2,/^$/s/^# \?//p' "$script"; }
