# Sourced by the scripts that set a Debian or Ubuntu machine up. They install a package only if it is missing.
# shellcheck shell=bash
# needrestart would restart the machine's services, its engine among them.
export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 PATH=$PATH:/usr/sbin:/sbin
needed=()
refreshed=

say() { echo "==> $*" >&2; }
die() { echo "$(basename "$0"): $*" >&2 && exit 1; }
have() { case $1 in /*) [ -e "$1" ] ;; *) command -v "$1" >/dev/null ;; esac }
is_ubuntu() { grep -qi ubuntu /etc/os-release; }

# need PROGRAM_OR_FILE[=PACKAGE]...: notes the packages that `install_needed` is to install.
need() {
  local each
  for each; do have "${each%=*}" || needed+=("${each#*=}"); done
}

# The programs that lxpod runs, apart from an engine.
need_runtime_packages() {
  need busybox curl skopeo tar zstd iptables nft=nftables conntrack ip=iproute2 flock=util-linux /etc/ssl/certs/ca-certificates.crt=ca-certificates
  have /opt/cni/bin/bridge || have /usr/libexec/cni/bridge || need /usr/lib/cni/bridge=containernetworking-plugins
}

refresh_packages() {
  [ -z "$refreshed" ] || return 0
  have apt-get || die "this script installs packages with apt-get. Elsewhere, \`lxpod doctor\` lists what is needed."
  apt-get update -qq || die 'cannot update the package lists: is the network up?'
  refreshed=1
}

install_needed() {
  [ ${#needed[@]} -gt 0 ] || return 0
  say "installing ${needed[*]}"
  refresh_packages
  apt-get install -y -qq --no-install-recommends --no-remove "$@" "${needed[@]}" >/dev/null || die "cannot install ${needed[*]}"
  needed=()
}

# leaving_off 'UNIT...' COMMAND...: runs a command that installs these units, and neither starts nor enables them.
leaving_off() {
  local unit units status=0
  read -ra units <<<"$1"
  [ ! -d /run/systemd/system ] || systemctl mask --quiet --runtime "${units[@]}"
  ("${@:2}") || status=$?
  [ ! -d /run/systemd/system ] || systemctl unmask --quiet --runtime "${units[@]}"
  for unit in "${units[@]}"; do ! have systemctl || systemctl disable --quiet "$unit" 2>/dev/null || true; done
  return "$status"
}

# install_off PROGRAM_OR_FILE=PACKAGE 'UNIT...': installs a missing package whose services the machine should not run.
install_off() {
  have "${1%=*}" && return
  refresh_packages
  needed=("${1#*=}") && leaving_off "$2" install_needed && needed=()
}

has_lxd() { have /usr/bin/lxd || have /snap/bin/lxd; }
# Ubuntu has LXD only as a snap, which can't run inside the test host. Beside a snap, Debian's `lxc` would hide its client.
can_test_lxd() { have /usr/bin/lxd || { ! is_ubuntu && ! has_lxd; }; }

# For the tests. The machine's own engine is Incus, so this one stays off.
install_lxd() {
  have /usr/bin/lxd && return
  # Unless its user exists, the package gives root a second range of IDs, with which Incus starts no unprivileged container.
  if grep -qs '^root:' /etc/subuid && ! getent passwd _lxd >/dev/null; then
    getent group lxd >/dev/null || groupadd --system lxd
    useradd --system --home-dir /var/lib/lxd --shell /bin/false --gid lxd _lxd
  fi
  install_off /usr/bin/lxd=lxd 'lxd.service lxd.socket lxd-containers.service'
}

debian_mirror() { refresh_packages && apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p; }
offered() { refresh_packages && [ -n "$(apt-cache madison "$1")" ]; }

# Beside the machine's own LXD it stays off, as lxpod would prefer it.
install_incus() {
  have incus && return
  if has_lxd; then
    leaving_off 'incus.service incus.socket incus-startup.service incus-user.service incus-user.socket' install_incus_packages
  else
    install_incus_packages
  fi
}

install_incus_packages() {
  need newuidmap=uidmap && install_needed
  if grep -q VERSION_CODENAME=bookworm /etc/os-release; then
    if ! offered incus-base; then
      say 'adding bookworm-backports, where Debian 12 has Incus'
      printf 'Types: deb\nURIs: %s\nSuites: bookworm-backports\nComponents: main\nSigned-By: %s\n' "$(debian_mirror)" \
        /usr/share/keyrings/debian-archive-keyring.gpg >/etc/apt/sources.list.d/bookworm-backports.sources
      refreshed=
    fi
    needed=(incus-base incus-client) && install_needed -t bookworm-backports
  elif offered incus-base; then
    needed=(incus-base incus-client) && install_needed
  elif offered incus; then
    needed=(incus) && install_needed
  else
    die 'this release has no Incus package. Run `snap install lxd && lxd init --auto`, then try again.'
  fi
}

# bootstrap_debian RELEASE DIRECTORY PACKAGE,... [OPTION...]: makes a minimal Debian root, from the host's own mirror if it
# has one. The options are mmdebstrap's.
bootstrap_debian() {
  local mirror expiry
  mirror=$(is_ubuntu || debian_mirror)
  # A host whose mirror is a snapshot has this setting for it.
  expiry=$(apt-config dump Acquire::Check-Valid-Until)
  [ -n "$mirror" ] || { need /usr/share/keyrings/debian-archive-keyring.gpg=debian-archive-keyring && install_needed; }
  mmdebstrap --quiet --variant=minbase --include="$3" ${expiry:+"--aptopt=$expiry"} "${@:4}" "$1" "$2" ${mirror:+"$mirror"}
}

node_is_new() {
  have npm && node -e 'const [a, b] = process.versions.node.split("."); process.exit(a * 100 + +b < 2019 ? 1 : 0)' 2>/dev/null
}

# Where the distribution's Node.js is too old, a private one goes in a directory of its own and replaces nothing.
ensure_node() {
  local private=/opt/lxpod/node offer
  node_is_new && return
  PATH=$private/bin:$PATH
  node_is_new && return
  [ "$EUID" = 0 ] || die 'Node.js 20.19 or later is needed, with npm. As root, this script installs it.'
  refresh_packages
  offer=$(LC_ALL=C apt-cache policy nodejs | awk '/Candidate: [0-9]/ {print $2}')
  if ! have node && dpkg --compare-versions "${offer:-0}" ge 20.19; then
    needed+=(nodejs) && install_needed
    need npm && install_needed
  else
    say "installing Node.js 22 in $private"
    rm -rf "$private" && mkdir -p "${private%/*}"
    if have micromamba; then micromamba create -y -q -p "$private" -c conda-forge nodejs=22; else download_node "$private"; fi
  fi
  hash -r
  node_is_new || die 'cannot install Node.js 20.19 or later. Install it, with npm, and try again.'
}

download_node() {
  need curl /etc/ssl/certs/ca-certificates.crt=ca-certificates && install_needed
  local site=https://nodejs.org/dist/latest-v22.x work line
  work=$(mktemp -d)
  line=$(curl -fsSL "$site/SHASUMS256.txt" | grep -- "-linux-$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/').tar.gz$") &&
    curl -fsSL -o "$work/${line##* }" "$site/${line##* }" &&
    (cd "$work" && sha256sum --check --quiet <<<"$line") &&
    mkdir "$1" && tar -xf "$work/${line##* }" -C "$1" --strip-components=1 --no-same-owner || rm -rf "$1"
  rm -rf "$work"
}

# Builds the checkout, which is the working directory.
build_package() {
  need cc=gcc /usr/include/stdio.h=libc6-dev && install_needed
  if ! npm ls --include=dev &>/dev/null; then
    say 'installing the npm packages'
    # `npm ci` would first delete what is there, which a machine with no network can't get back.
    local how=(ci)
    [ ! -d node_modules ] || how=(install --no-save)
    npm "${how[@]}" --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error >&2
    [ "$EUID" != 0 ] || chown -hR --reference=. node_modules
  fi
  node scripts/build.js
  # After sudo, the checkout's owner must still be able to build.
  [ "$EUID" != 0 ] || chown -hR --reference=. dist
}

# become_root SCRIPT: runs the script again through sudo, which keeps the user's own Node.js in reach.
become_root() {
  [ "$EUID" = 0 ] && return
  have sudo || die 'run this as root'
  say 'this needs root, so it goes on with sudo'
  exec sudo env "PATH=$PATH" ${LXPOD_ENGINE:+"LXPOD_ENGINE=$LXPOD_ENGINE"} ${PREFIX:+"PREFIX=$PREFIX"} "$1"
}

# Prints the engine that runs on this machine and has a storage pool, if there is one.
ready_engine() {
  local kind socket sockets
  for kind in ${LXPOD_ENGINE:-incus lxd}; do
    case $kind in
    incus) sockets=("${INCUS_SOCKET:-}" "${INCUS_DIR:-/run/incus}/unix.socket" /var/lib/incus/unix.socket) ;;
    *) sockets=("${LXD_SOCKET:-}" "${LXD_DIR:-/var/snap/lxd/common/lxd}/unix.socket" /var/lib/lxd/unix.socket) ;;
    esac
    for socket in "${sockets[@]}"; do
      [ -S "$socket" ] || continue
      [[ $(curl -s -m 60 --unix-socket "$socket" engine/1.0/storage-pools) = *storage-pools/* ]] && echo "$kind" && return
    done
  done
  return 1
}
