#!/usr/bin/env bash
# Installs or upgrades this checkout as a systemd service. See docs/deploy.md.
#
# Each release gets an environment of its own, and `current` is switched to it only once it works.
# Nothing in the folder of a member that has enrolled is written to.
set -euo pipefail
shopt -s nullglob
umask 022

usage() {
  cat <<'END'
Usage: install.sh vehicle|station|cloudlet [OPTION]...

  --token FILE     Enrol with this token, unless already enrolled
  --folder DIR     Move in a folder that `init` or `enrol` has made, unless already enrolled
  --train          Add torch, to train the battery model. Upgrades keep it, until --no-train
  --python PATH    Use this Python, of 3.11 or later
  --root DIR       Try it out under DIR: nothing outside is changed, and nothing is started
END
}

say() { echo "install.sh: $*" >&2; }
fail() { say "$*" && exit 1; }

# It holds the checksum of each Python that it can fetch.
UV=uv==0.14.0
# A daemon is ready before its inputs have opened their ports.
SETTLE_S=${SETTLE_S:-10}

role='' token='' folder='' train='' python='' root=''
read_options() {
  while (($#)); do
    case $1 in
      vehicle | station | cloudlet) role=$1 ;;
      --train) train=yes ;;
      --no-train) train=no ;;
      --token | --folder | --python | --root)
        [[ -n ${2:-} ]] || fail "$1 needs a value"
        printf -v "${1#--}" %s "$2"
        shift
        ;;
      -h | --help) usage && exit ;;
      *) fail "$1: unknown argument; see --help" ;;
    esac
    shift
  done
  [[ -n $role ]] || fail "name a role: vehicle, station or cloudlet"
  [[ -z $token || -z $folder ]] || fail "--token and --folder exclude each other"
  [[ -z $root ]] || root=$(realpath -m -- "$root")
  root=${root%/}
  checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
  base=$root/opt/cloudletchain units=$root/etc/systemd/system
  home=$root/var/lib/cloudletchain/$role name=cloudletchain-$role
}

is_enrolled() { [[ -e $home/config.toml ]]; }
is_booted() { [[ -d $root/run/systemd/system ]]; }
ctl() { systemctl ${root:+"--root=$root"} "$@"; }
as_member() {
  if [[ -n $root ]]; then "$@"; else runuser -u "$name" -- "$@"; fi
}

check_machine() {
  [[ -n $root ]] || ((EUID == 0)) || fail "run it as root, or try it out with --root DIR"
  command -v systemctl >/dev/null || fail "this machine has no systemd"
  [[ $(getconf LONG_BIT) == 64 ]] || fail "this system is 32-bit, and onnxruntime needs a 64-bit one"
  printf '%s\n' "glibc 2.28" "$(getconf GNU_LIBC_VERSION)" | sort --version-sort --check=quiet ||
    fail "this system is too old: onnxruntime needs glibc 2.28 or later"
  if [[ $role == cloudlet ]] && ! PATH=$PATH:/usr/sbin command -v mosquitto >/dev/null; then
    say "unless it shares a broker, a cloudlet needs Mosquitto 2 or later: apt install mosquitto"
  fi
  is_enrolled && return
  [[ -z $token || -f $token ]] || fail "$token: no such file"
  [[ -z $folder ]] || grep -Eqs "^role *= *[\"']${role}[\"']" "$folder/config.toml" ||
    fail "$folder: it holds no config.toml of a $role"
}

# Prints the interpreter's real path, or else why it will not do.
vet_python() {
  "$1" -I - <<'END' 2>&1
import os, sys
path = os.path.realpath(sys.executable)
# Ubuntu 22.04's python3.11 is a release candidate.
if sys.version_info < (3, 11) or sys.version_info[3] != "final":
    sys.exit("it is Python %s, and a release of 3.11 or later is needed" % sys.version.split()[0])
if path.startswith(("/home/", "/root/")):
    sys.exit("it lies in a home folder, which the service cannot read")
try:
    import ensurepip
except ImportError:
    sys.exit("it lacks venv: apt install python%d.%d-venv" % sys.version_info[:2])
print(path)
END
}

fetch_python() {
  local tools=$scratch/uv
  python3 -m venv "$tools" && "$tools/bin/pip" install --quiet --only-binary=:all: "$UV" &&
    "$tools/bin/uv" python install --no-config --no-cache --no-bin --install-dir "$base/python" 3.11
}

find_python() {
  local each found causes=''
  for each in python3 python3.{11..14} /usr/bin/python3 "$base"/python/*/bin/python3; do
    command -v "$each" >/dev/null || continue
    found=$(vet_python "$each") && python=$found && return
    causes+=$'\n'"  $each: ${found%%$'\n'*}"
  done
  [[ -z $causes ]] || say "no Python here will do:$causes"
  return 1
}

choose_python() {
  local found
  if [[ -n $python ]]; then
    found=$(vet_python "$python") || fail "$python: $found"
    python=$found
  elif ! find_python; then
    say "fetching Python 3.11 with uv"
    { fetch_python && find_python; } || fail "no Python of 3.11 or later could be had. Install" \
      "one and name it with --python, or let uv fetch one: that takes python3-venv and the internet"
  fi
}

# Named for all that goes into it, so that a second run finds it built.
release_name() (
  cd "$checkout"
  {
    echo "$python $train"
    find agent cloudlet cloudletchain common firmware_sim deploy docs pyproject.toml constraints.txt \
      -type f ! -path '*/__pycache__/*' -print0 | LC_ALL=C sort -z | xargs -0 sha256sum
  } | sha256sum | cut -c 1-12
)

build_release() {
  local wanted=$checkout
  [[ $train == no ]] || wanted+='[train]'
  say "building $release with $python"
  rm -rf "$release"
  "$python" -m venv "$release" &&
    "$release/bin/pip" install --quiet --disable-pip-version-check --no-cache-dir \
      --only-binary=:all: --constraint "$checkout/constraints.txt" "$wanted" &&
    cp -r --no-preserve=mode "$checkout/deploy" "$checkout/docs" "$release" &&
    as_member "$release/bin/python" -I -c \
      'import agent.vehicle.daemon, agent.station.daemon, cloudlet.daemon, common.battery.runtime' &&
    echo "$train" >"$release/train" &&
    # A power cut must not leave `current` pointing at files that never reached the disk.
    sync --file-system "$release" && touch "$release/complete"
}

make_user() {
  mkdir -p "$root/etc/sysusers.d" "${home%/*}"
  echo "u $name - \"CloudletChain $role\" ${home#"$root"}" >"$root/etc/sysusers.d/$name.conf"
  systemd-sysusers ${root:+"--root=$root"} "$name.conf"
}

# Every role on this machine runs the one release, so all their units follow it.
switch_to() {
  local unit
  ln -sfn "releases/${1##*/}" "$base/next"
  mv -T "$base/next" "$base/current"
  for unit in "$units/$name.service" "$units"/cloudletchain-{vehicle,station,cloudlet}.service; do
    if [[ -e $unit || $unit == */$name.service ]]; then
      install -D -m 644 "$1/deploy/${unit##*/}" "$unit"
    fi
  done
  if is_booted; then ctl daemon-reload; fi
}

restart() {
  local started
  ctl restart "$@" || return
  started=$(ctl show --property=MainPID "$@")
  sleep "$SETTLE_S"
  [[ $started != *=0* && $(ctl show --property=MainPID "$@") == "$started" ]]
}

activate() {
  local previous each running=()
  previous=$(realpath -e "$base/current" 2>/dev/null) || previous=$release
  if [[ $previous != "$release" ]] && is_booted; then
    for each in cloudletchain-{vehicle,station,cloudlet}; do
      if ctl is-active --quiet "$each"; then running+=("$each"); fi
    done
  fi
  switch_to "$release"
  if ((${#running[@]})) && ! restart "${running[@]}"; then
    switch_to "$previous"
    ctl restart "${running[@]}" || true
    fail "the new release did not start, so the old one is back; see journalctl -u ${running[0]}"
  fi
  mkdir -p "$root/usr/local/bin"
  ln -sfn "$base/current/bin/cloudletchain" "$root/usr/local/bin/cloudletchain"
  [[ $previous != "$release" ]] || return 0
  for each in "$base"/releases/*; do
    [[ $each == "$release" || $each == "$previous" ]] || rm -rf "$each"
  done
}

join() {
  local invited
  if [[ -n $folder ]]; then
    # Moved, as a second copy of a committee's key weakens it. This refuses a home that has files.
    mv -T -- "$folder" "$home" || fail "$home: it is not empty; keys are never overwritten"
    [[ -n $root ]] || chown -hR "$name:" "$home"
  fi
  mkdir -p "$home"
  chmod 700 "$home"
  [[ -n $root ]] || chown "$name:" "$home"
  [[ -n $token ]] || return 0
  invited=$("$release/bin/python" -I -c 'import pathlib, sys, cloudletchain.tokens as tokens
print(tokens.read_token(pathlib.Path(sys.argv[1])).invitation.role)' "$token" 2>/dev/null) || true
  [[ ${invited:-$role} == "$role" ]] || fail "$token: it is a ${invited}'s token, not a ${role}'s"
  as_member "$release/bin/cloudletchain" enrol "$home" --token - --timeout-s 120 <"$token" >/dev/null
}

start() {
  if ! is_enrolled; then
    say "installed. To enrol and start it, run this again with --token or --folder"
    return
  fi
  ctl enable --quiet "$name.service"
  if is_booted && ! ctl is-active --quiet "$name"; then
    restart "$name" || fail "$name does not start; run: cloudletchain doctor --config $home/config.toml"
  fi
  say "$name is enabled. Review $home/config.toml, and check it with \`cloudletchain doctor\`"
}

main() {
  read_options "$@"
  check_machine
  mkdir -p "$base/releases"
  exec 9>"$base/lock"
  flock --nonblock 9 || fail "another install.sh is running"
  # Not under /tmp, which a board may keep in memory or mount noexec.
  scratch=$base/scratch
  trap 'rm -rf "$scratch"' EXIT
  mkdir -p "$scratch"
  choose_python
  make_user
  train=${train:-$(cat "$base/current/train" 2>/dev/null || echo no)}
  release=$(realpath "$base")/releases/$(release_name)
  if [[ ! -e $release/complete ]] && ! TMPDIR=$scratch build_release; then
    rm -rf "$release"
    fail "the release could not be built; whatever was installed before is unchanged"
  fi
  activate
  is_enrolled || join
  start
}

main "$@"
