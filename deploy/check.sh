#!/bin/bash
# Checks the installed package, the chart, the images' contents and the Compose file. It is for root on Debian, with Node
# and micromamba, and installs the rest. Its arguments go to Vitest: `deploy/check.sh chart` runs only that file.
set -euo pipefail
cd "$(dirname "$0")/.."
export SLIPSTREAM_TOOLS=${SLIPSTREAM_TOOLS:-$PWD/.tools}

# conda NAME PACKAGE...
conda() {
  [[ -d $SLIPSTREAM_TOOLS/$1/bin ]] || micromamba create --quiet --yes --channel conda-forge --prefix "$SLIPSTREAM_TOOLS/$1" "${@:2}"
}

deploy/docker/install-packages.sh build
deploy/docker/install-packages.sh runtime
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends bubblewrap ccache git nats-server redis-server
# conda-forge has no promtool. Debian 12 has it in `prometheus`, which is only unpacked, since it would start a service.
if [[ ! -d $SLIPSTREAM_TOOLS/promtool/usr ]]; then
  mkdir -p "$SLIPSTREAM_TOOLS/promtool"
  (cd "$SLIPSTREAM_TOOLS/promtool" && apt-get download -qq "$(apt-cache pkgnames promtool | grep . || echo prometheus)" && dpkg --extract ./*.deb .)
fi
conda node24 nodejs=24
conda redis redis-server=8
conda kubernetes kubernetes-{server,client}=1.34 kubernetes-helm=4 etcd docker-compose prometheus

node scripts/setup/setup.mjs cpu
PATH=$SLIPSTREAM_TOOLS/kubernetes/bin:$SLIPSTREAM_TOOLS/promtool/usr/bin:$PATH exec node_modules/.bin/vitest run --mode deploy "$@"
