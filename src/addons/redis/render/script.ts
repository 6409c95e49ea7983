// The script and configuration in a node's containers. The script needs only a POSIX shell, Valkey's programs and
// busybox's tools. The only manifest values in it are names that are DNS labels, so it needs no quoting.
import {
  DETACHED_ADDRESS,
  DOWN_AFTER_MS,
  INTERNAL_USER,
  majorityOf,
  nodesServiceName,
  OPERATOR_USER,
  PRIMARY_LABEL,
  serviceHost,
  TLS_DIRECTORY,
} from '../api/names.ts';
import { FILES_SETTING, PARTIAL_FILES, STAMP_FUNCTION, TAIL_SETTING } from '../valkey/stamp.ts';
import type { RenderInput } from './input.ts';

export const DIRECTORIES = {
  script: '/opt/lxpod/script',
  secret: '/opt/lxpod/secret',
  pod: '/opt/lxpod/pod',
  run: '/opt/lxpod/run',
  data: '/data',
};

export const SCRIPT = `${DIRECTORIES.script}/node.sh`;

/** The files of the cluster's ConfigMap. */
export function scriptFiles(input: RenderInput): Record<string, string> {
  return { 'node.sh': script(input), 'server.conf': serverConfig(input) };
}

function serverConfig({ spec }: RenderInput): string {
  return `dir ${DIRECTORIES.data}
unixsocket ${DIRECTORIES.run}/server.sock
save ""
# Without persistence, the copy that a replica got from its primary would come back at a restart, long out of date.
rdb-del-sync-files yes
shutdown-on-sigterm nosave force

# A server that starts may be empty or behind. So it follows nobody and answers nothing until the operator gives it a role.
replicaof ${DETACHED_ADDRESS.join(' ')}
replica-serve-stale-data no
# Sentinel can't tell which replica has the confirmed writes, so it is offered none.
replica-priority 0

# A primary that has lost the majority takes no writes.
min-replicas-to-write ${majorityOf(spec.nodes) - 1}
min-replicas-max-lag 3
repl-ping-replica-period 2
repl-diskless-sync-delay 0
`;
}

function script({ name, namespace, clusterDomain }: RenderInput): string {
  const { script: own, secret, pod, run, data } = DIRECTORIES;
  const domain = serviceHost(nodesServiceName(name), namespace, clusterDomain);
  const [files, partial] = [`${data}/appendonlydir`, `${data}/${PARTIAL_FILES}`];
  const [manifest, unsaved] = [`${files}/appendonly.aof.manifest`, `${files}/temp-appendonly.aof.incr`];
  return String.raw`set -u
umask 007
me=$POD_NAME.${domain}
# Valkey waits for each look-up, so one must not wander through the search list, or wait long for a server.
export LOCALDOMAIN=. RES_OPTIONS='timeout:1 attempts:1'

user=${INTERNAL_USER}
ask() { REDISCLI_AUTH=$(cat ${secret}/password) valkey-cli -s ${run}/server.sock --user $user "$@" 2>/dev/null; }
has() { case $info in *"$1"*) ;; *) return 1 ;; esac; }
value() { rest=${'$'}{info#*"$1":} && echo "${'$'}{rest%%[!0-9a-f-]*}"; }

shared_config() {
  cat "${secret}/$1.conf"
  echo "$LXPOD_CONFIG"
  # Sentinel looks its own node up in /etc/hosts, and may pick either address of a dual-stack Pod.
  [ "$(grep -cF "$me" /etc/hosts)" -lt 2 ] || echo 'bind * -::*'
  [ ! -d ${TLS_DIRECTORY} ] || cat ${TLS_DIRECTORY}/tls.conf
}

# A replica that must rewrite its files after a full copy confirms writes meanwhile, and keeps them in a temporary file.
# If that is still there, the server has forgotten them. The mark stays until it has saved another copy.
start_server() {
  [ ! -e ${unsaved} ] || { : >${partial} && sync && rm ${unsaved}; } || exit 1
  {
    cat ${own}/server.conf
    shared_config server
    echo "replica-announce-ip $me"
    [ ! -e ${partial} ] || echo '${FILES_SETTING} ${PARTIAL_FILES}'
  } >${run}/server.conf
  set -f
  exec valkey-server ${run}/server.conf ${'$'}{VALKEY_EXTRA_FLAGS:-}
}

# Sentinel's file keeps who the primary and the other nodes are. All else in it is written afresh.
start_sentinel() {
  file=${data}/sentinel.conf
  {
    echo 'unixsocket ${run}/sentinel.sock'
    echo 'sentinel resolve-hostnames yes'
    echo 'sentinel announce-hostnames yes'
    echo "sentinel announce-ip $me"
    shared_config sentinel
    if grep -qs '^sentinel monitor ${name} ' $file; then
      # A copy of another namespace's volume must not join the cluster there, so each node gets its name of here.
      grep -E '^sentinel (myid|monitor|(config|leader|current)-epoch|known-[a-z]+) ' $file |
        sed -E 's/^(sentinel [a-z-]+ ${name} ${name}-[0-9]+)\.[^ ]+/\1.${domain}/'
      echo 'sentinel auth-user ${name} ${INTERNAL_USER}'
      echo "sentinel auth-pass ${name} $(cat ${secret}/password)"
      echo 'sentinel down-after-milliseconds ${name} ${DOWN_AFTER_MS}'
      echo 'sentinel failover-timeout ${name} ${DOWN_AFTER_MS}'
      echo 'sentinel parallel-syncs ${name} 100'
    fi
  } >$file.new && mv $file.new $file || exit 1
  exec valkey-server $file --sentinel
}

# Kubelet would wait up to five minutes to restart what has died a few times. Only a failure to start is left to it.
supervise() {
  command -v valkey-server >/dev/null || { echo 'the image has no valkey-server' >&2 && exit 1; }
  [ -w ${data} ] || { echo "user $(id -u) can't write to the volume at ${data}" >&2 && exit 1; }
  trap 'kill $! 2>/dev/null; wait; exit 0' TERM INT
  while :; do
    "$1" &
    wait $!
    status=$?
    [ $status = 0 ] || [ $status -gt 128 ] || exit $status
    echo "Valkey has ended with status $status, and starts again" >&2
    sleep 0.5
  done
}

not_ready() { echo "$1" && exit 1; }
recent() { seconds=$(value "$1") && [ "$seconds" -ge 0 ] && [ "$seconds" -le "$2" ]; }

# Counts the words that follow the server's stamp in its files, so that the operator can tell which of two servers with
# the same stamp got further. Words that Valkey adds by itself differ between the nodes, and don't count. If a
# rewrite has taken the stamp into the base file, the words appended since are only a part of what follows it.
measure() {
  stamp=$(ask fcall_ro ${STAMP_FUNCTION} 0) && parts=$(cat ${manifest}) || return
  count=$(cd ${files} && echo "$parts" | awk '$6 == "i" { print $2 }' | xargs cat | LC_ALL=C tr -cs A-Za-z0-9. '\n' |
    awk -v stamp="$stamp" '
      /^[A-Za-z]/ && !/^(SELECT|MULTI|EXEC|TS)$/ { n++ }
      !seen && $0 == stamp { seen = 1; n = 0 }
      END { printf "%s.%.0f", seen ? "exactly" : "least", n }')
  [ "$parts" != "$(cat ${manifest})" ] || ask config set ${TAIL_SETTING} "$1.$count"
}

# Large files take longer than a probe may, so this runs beside it, once for each state of the data.
start_measuring() {
  state=$(value master_replid).$(value master_repl_offset)
  case $(ask config get ${TAIL_SETTING}) in *"$state".*) return ;; esac
  ! grep -qs measure "/proc/$(cat ${run}/measuring 2>/dev/null || echo 0)/cmdline" || return
  sh ${SCRIPT} measure "$state" </dev/null >/dev/null 2>&1 &
  echo $! >${run}/measuring
}

# A replica stays ready through a failover, so that it can serve as soon as it is promoted.
probe() {
  info=$(ask info replication persistence) && has role: || not_ready 'the server does not answer'
  ! has loading:1 && ! has master_sync_in_progress:1 || not_ready 'the server is loading its data'
  [ ! -e ${unsaved} ] || not_ready 'the server is saving its copy'
  if has role:master; then
    needed=$(ask config get min-replicas-to-write | tail -n 1)
    [ "$needed" = 0 ] || [ "$(value min_slaves_good_slaves)" -ge "$needed" ] || not_ready 'the primary has too few replicas'
  elif has master_link_status:up; then
    recent master_last_io_seconds_ago 15 || not_ready 'the replica has lost its primary'
  else
    ! has master_host:${DETACHED_ADDRESS[0]} || ! has aof_enabled:1 || start_measuring
    recent master_link_down_since_seconds 15 || not_ready 'the server has no primary'
  fi
  has master_link_status:down || [ ! -e ${partial} ] || rm ${partial}
  has role:master || ! grep -q '^${PRIMARY_LABEL}=' ${pod}/labels || not_ready 'the server is no longer the primary'
}

# A primary that is to stop steps down, which starts an election, and stays until that has detached its replicas.
hand_over() {
  user=${OPERATOR_USER}
  info=$(ask info replication) && has role:master && ask replicaof ${DETACHED_ADDRESS.join(' ')} || return 0
  for _ in $(seq 12); do
    sleep 0.25
    info=$(ask info replication) && ! has connected_slaves:0 || return 0
  done
}

case $1 in
server | sentinel) supervise "start_$1" ;;
probe) probe ;;
measure) measure "$2" ;;
hand-over) hand_over ;;
esac
`;
}
