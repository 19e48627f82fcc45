#!/bin/bash
# Install what the tests need on Debian 12 or 13. Run as root; a second run does nothing.
#
# Packages that would enable a service or run at boot are not installed but unpacked under .tools/,
# with their commands in .tools/bin/. etcd and etcdctl 3.5 are in .tools/etcd-3.5/.
set -euo pipefail

tools=$(cd "$(dirname "$0")/.." && pwd)/.tools

installed=(
  busybox-static ca-certificates conntrack containernetworking-plugins gcc iproute2 iptables libc6-dev libseccomp2
  mount nftables slirp4netns util-linux
  # What `cloud-init schema` imports.
  python3-configobj python3-jinja2 python3-jsonpatch python3-jsonschema python3-netifaces python3-oauthlib
  python3-requests python3-serial python3-yaml
)
unpacked=(cloud-init containerd docker-registry prometheus runc)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"

is_installed() { [ "$(dpkg-query --show --showformat '${db:Status-Status}' "$1" 2>/dev/null)" = installed ]; }

refresh_lists() {
  [ -e "$scratch/refreshed" ] || apt-get -qq update
  touch "$scratch/refreshed"
}

# unpack FOLDER APT_ARGUMENTS...: the folder appears whole or not at all.
unpack() {
  local folder=$1 debs
  shift
  debs=$(mktemp -d -p "$scratch")
  chown _apt "$debs"
  (cd "$debs" && apt-get -qq download "$@")
  rm -rf "$folder.partial"
  for deb in "$debs"/*.deb; do dpkg --extract "$deb" "$folder.partial"; done
  mv "$folder.partial" "$folder"
}

install_packages() {
  local missing=()
  for package in "${installed[@]}"; do is_installed "$package" || missing+=("$package"); done
  [ ${#missing[@]} -gt 0 ] || return 0
  refresh_lists
  DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

unpack_services() {
  for package in "${unpacked[@]}"; do
    [ -d "$tools/$package" ] || { refresh_lists; unpack "$tools/$package" "$package"; }
  done
  ln -sf ../containerd/usr/bin/{containerd,containerd-shim-runc-v2,ctr} ../runc/usr/sbin/runc \
    ../docker-registry/usr/bin/docker-registry ../prometheus/usr/bin/promtool "$tools/bin/"
  cat >"$tools/bin/cloud-init" <<'WRAPPER'
#!/bin/sh
root=$(dirname "$(readlink -f "$0")")/../cloud-init
PYTHONPATH=$root/usr/lib/python3/dist-packages exec /usr/bin/python3 "$root/usr/bin/cloud-init" "$@"
WRAPPER
  chmod +x "$tools/bin/cloud-init"
}

# Debian 12 has only etcd 3.4, so ask this machine's own mirror for Debian 13's, keeping apt's state apart.
unpack_etcd() {
  if [ ! -d "$tools/etcd-3.5" ]; then
    refresh_lists
    local mirror private=(
      -o "Dir::Etc::sourcelist=$scratch/trixie.list" -o Dir::Etc::sourceparts=-
      -o "Dir::State::lists=$scratch/lists" -o "Dir::Cache=$scratch/cache" -o Acquire::Languages=none
    )
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Component: main' | sed -n 1p)
    [ -n "$mirror" ] || { echo "apt's sources name no Debian mirror" >&2; exit 1; }
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$scratch/trixie.list"
    mkdir -p "$scratch/lists/partial" "$scratch/cache"
    apt-get -qq "${private[@]}" update
    unpack "$tools/etcd-3.5" "${private[@]}" etcd-server/trixie etcd-client/trixie
  fi
  for program in "$tools"/etcd-3.5/usr/bin/*; do ln -sfr "$program" "$tools/etcd-3.5/"; done
}

mkdir -p "$tools/bin"
install_packages
unpack_services
unpack_etcd
