#!/usr/bin/env bash
# Installs SIPp and iproute2, and unpacks Asterisk into DIR, unless they are there. usage: install.sh DIR
set -euo pipefail
dir=${1:?usage: install.sh DIR}
export PATH=$PATH:/usr/sbin:/sbin DEBIAN_FRONTEND=noninteractive
fail() { echo "$1" >&2; exit 1; }
command -v apt-get >/dev/null || fail "this is not Debian: apt-get is missing"

# Test files start at once; the second waits here and then finds the work done.
mkdir -p "$(dirname "$dir")"
exec 9>"$dir.lock"
flock 9

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}
# Another suite may hold apt's locks, and `update` does not wait for them.
apt_get() {
  for _ in $(seq 30); do
    if said=$(as_root apt-get -qq -o DPkg::Lock::Timeout=120 "$@" 2>&1); then return; fi
    grep -qi 'lock' <<<"$said" || break
    sleep 3
  done
  fail "apt-get $* failed: $said"
}
need_apt_lists() {
  as_root true 2>/dev/null || fail "no rights to install packages: run apt-get update and install sip-tester and iproute2"
  apt_get update
}

if ! command -v sipp >/dev/null || ! command -v ip >/dev/null; then
  need_apt_lists
  apt_get install -y --no-install-recommends sip-tester iproute2
fi

if [ ! -e "$dir/complete" ]; then
  rm -rf "$dir"
  bash "$(dirname "$0")/get-asterisk.sh" "$dir" >/dev/null
  touch "$dir/complete"
fi
"$dir/asterisk" -V
