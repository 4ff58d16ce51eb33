#!/bin/sh
# The first argument is a role, a command, or the image's default, "dummy".
self=$(readlink -f -- "$0") && . "${self%/*}/../libexec/env.sh" || exit 1
case $1 in
nameserver | broker | controller | proxy) role=$1 ;;
dummy | '') role=$NODE_ROLE ;;
*) role=$NODE_ROLE && [ -z "$role" ] && exec "$@" ;;
esac
[ $# -eq 0 ] || shift
[ "$role" != proxy ] || exec sh "$GODDARD_HOME/bin/mqproxy" "$@" ${GODDARD_CONFIG:+-pc "$GODDARD_CONFIG"}
[ $# -gt 0 ] || exec "$GODDARD_HOME/libexec/goddard" pod ${role:+"$role"}
case $role in
nameserver) exec sh "$GODDARD_HOME/bin/mqnamesrv" "$@" ;;
broker | controller) exec sh "$GODDARD_HOME/bin/mq$role" "$@" ;;
esac
echo "NODE_ROLE must be nameserver, broker, controller or proxy" >&2
exit 1
