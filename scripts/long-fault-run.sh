#!/bin/sh
# Runs the cluster's fault test for longer: scripts/long-fault-run.sh [ROUNDS] [SEED]
# A round has each fault once, in an order that the seed picks. It needs Docker, or nats-server on PATH.
set -eu
cd "$(dirname "$0")/.."
export FAULT_ROUNDS="${1:-20}" FAULT_SEED="${2:-$(date +%s)}" REQUIRE_TOOLS=1
echo "$FAULT_ROUNDS rounds, seed $FAULT_SEED"
npm run --silent build
exec npx vitest run test/cluster/faults.slow.ts
