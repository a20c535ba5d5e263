#!/bin/sh
# Beam's runners start a worker with flags alone (--id=…, --worker_pool). Anything else is a command.
case "${1:-}" in
--*) exec /opt/apache/beam/boot "$@" ;;
*) exec "$@" ;;
esac
