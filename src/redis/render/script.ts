// What runs in a node's containers. It needs only a POSIX shell, Valkey's programs and what busybox has, and it holds no
// text of the manifest but names that are DNS labels.
import {
  majorityOf,
  INTERNAL_USER,
  nodesServiceName,
  PRIMARY_LABEL,
  SENTINEL_PATIENCE_MS,
  SENTINEL_PORT,
  serviceHost,
  TLS_FOLDER,
} from '../names.ts';
import type { Source } from './target.ts';

export const FOLDERS = {
  script: '/opt/lxpod/script',
  secret: '/opt/lxpod/secret',
  pod: '/opt/lxpod/pod',
  run: '/opt/lxpod/run',
  data: '/data',
};

export const SCRIPT = `${FOLDERS.script}/node.sh`;

/** The setting that carries the time of a server's files to the operator. Valkey has no use for it without syslog. */
export const WRITTEN_AT_SETTING = 'syslog-ident';

/** The files of the cluster's ConfigMap. */
export function scriptFiles(source: Source): Record<string, string> {
  return { 'node.sh': script(source), 'server.conf': serverConfig(source) };
}

function serverConfig({ spec }: Source): string {
  return `dir ${FOLDERS.data}
unixsocket ${FOLDERS.run}/server.sock
save ""
# Without persistence, the copy that a replica got from its primary would come back at a restart, long out of date.
rdb-del-sync-files yes
shutdown-on-sigterm nosave force

# A server that starts may be empty or behind. So it follows nobody, answers nothing and can't be promoted.
replicaof 127.0.0.1 0
replica-serve-stale-data no
replica-priority 0

# A primary that has lost the majority takes no writes.
min-replicas-to-write ${majorityOf(spec.nodes) - 1}
min-replicas-max-lag 3
repl-ping-replica-period 2
repl-diskless-sync-delay 0
`;
}

function script({ name, namespace, clusterDomain }: Source): string {
  const { script: own, secret, pod, run, data } = FOLDERS;
  const domain = serviceHost(nodesServiceName(name), namespace, clusterDomain);
  return String.raw`set -u
umask 007
me=$POD_NAME.${domain}
# Valkey waits for each look-up, so one must not wander through the search list, or wait long for a server.
export LOCALDOMAIN=. RES_OPTIONS='timeout:1 attempts:1'

ask() {
  socket=${run}/$1.sock && shift
  REDISCLI_AUTH=$(cat ${secret}/password) valkey-cli -s "$socket" --user ${INTERNAL_USER} "$@" 2>/dev/null
}
has() { case $info in *"$1"*) ;; *) return 1 ;; esac; }
value() { rest=${'$'}{info#*"$1":} && echo "${'$'}{rest%%[!0-9-]*}"; }

shared_config() {
  cat "${secret}/$1.conf"
  echo "$LXPOD_CONFIG"
  [ ! -d ${TLS_FOLDER} ] || cat ${TLS_FOLDER}/tls.conf
}

# A primary that is back before Sentinel has missed it would never be replaced, so it stays away until it has been.
await_successor() {
  tls= silences=0
  case $LXPOD_CONFIG in *'tls-replication yes'*) tls='--tls --insecure' ;; esac
  for _ in $(seq 30); do
    case $(timeout 1 valkey-cli $tls -h ${serviceHost(name, namespace, clusterDomain)} -p ${SENTINEL_PORT} sentinel get-master-addr-by-name ${name} 2>/dev/null) in
    "$me"*) silences=0 ;;
    '') silences=$((silences + 1)) && [ $silences -lt 3 ] || return 0 ;;
    *) return 0 ;;
    esac
    sleep 0.4
  done
}

start_server() {
  await_successor
  # Until the node has first joined, its files hold nothing of the cluster's.
  written=$([ ! -e ${data}/joined ] || stat -c %Y ${data}/appendonlydir/*.aof ${data}/appendonlydir/*.rdb 2>/dev/null | sort -n | tail -n 1)
  {
    cat ${own}/server.conf
    shared_config server
    echo "replica-announce-ip $me"
    echo "${WRITTEN_AT_SETTING} written-at-$written"
  } >${run}/server.conf
  set -f
  exec valkey-server ${run}/server.conf ${'$'}{VALKEY_EXTRA_FLAGS:-}
}

# Sentinel's file is the lasting record of who the primary is. All else in it is written afresh.
start_sentinel() {
  file=${data}/sentinel.conf
  {
    echo 'unixsocket ${run}/sentinel.sock'
    echo 'sentinel resolve-hostnames yes'
    echo 'sentinel announce-hostnames yes'
    echo "sentinel announce-ip $me"
    shared_config sentinel
    # A copy of another namespace's volume must not join the cluster there.
    if grep -qs '^sentinel monitor ${name} .*\.${domain} ' $file; then
      grep -E '^sentinel (myid|monitor|(config|leader|current)-epoch|known-[a-z]+) ' $file
      echo 'sentinel auth-user ${name} ${INTERNAL_USER}'
      echo "sentinel auth-pass ${name} $(cat ${secret}/password)"
      echo 'sentinel down-after-milliseconds ${name} ${SENTINEL_PATIENCE_MS}'
      echo 'sentinel failover-timeout ${name} ${SENTINEL_PATIENCE_MS}'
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

set_priority() { [ "$priority" = "$1" ] || ask server config set replica-priority "$1" >/dev/null; }
not_ready() { echo "$1" && exit 1; }
recent() { seconds=$(value "$1") && [ "$seconds" -ge 0 ] && [ "$seconds" -le "$2" ]; }

# A replica is fit for promotion exactly when it becomes ready, so the probe says both. That needs no operator.
probe() {
  info=$(ask server info replication persistence) && has role: || not_ready 'the server does not answer'
  has slave_priority: && priority=$(value slave_priority) || priority=$(ask server config get replica-priority | tail -n 1)
  if has loading:1 || has master_sync_in_progress:1; then
    set_priority 0
    not_ready 'the server is loading its data'
  elif has role:master; then
    set_priority 0
    needed=$(ask server config get min-replicas-to-write | tail -n 1)
    [ "$needed" = 0 ] || [ "$(value min_slaves_good_slaves)" -ge "$needed" ] || not_ready 'the primary has too few replicas'
  elif recent master_last_io_seconds_ago 5; then
    if [ "$priority" = 0 ] && { has aof_rewrite_in_progress:1 || has aof_rewrite_scheduled:1; }; then
      not_ready 'the replica is saving its copy'
    fi
    set_priority 100
  elif [ "$priority" = 0 ]; then
    not_ready 'the server has not joined the cluster'
  elif ! recent master_last_io_seconds_ago 15 && ! { has master_link_down && recent master_link_down_since_seconds 15; }; then
    not_ready 'the replica has lost its primary'
  fi
  [ -e ${data}/joined ] || : >${data}/joined
  has role:master || ! grep -q '^${PRIMARY_LABEL}=' ${pod}/labels || not_ready 'the server is no longer the primary'
}

# Both containers wait here before they stop, as the Sentinel beside the primary leads the handover.
hand_over() {
  info=$(ask server info replication) && has role:master || return 0
  case $(ask sentinel sentinel failover ${name} coordinated) in OK* | INPROG*) ;; *) return 0 ;; esac
  for _ in $(seq 20); do
    sleep 0.25
    case $(ask sentinel sentinel master ${name}) in *failover_in_progress*) ;; *) return 0 ;; esac
  done
}

case $1 in
server | sentinel) supervise "start_$1" ;;
probe) probe ;;
hand-over) hand_over ;;
esac
`;
}
