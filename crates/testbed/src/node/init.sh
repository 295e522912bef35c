#!/bin/bash
# Process 1 of the node's own network, mount, pid, UTS, IPC and cgroup namespaces. When it ends, the
# kernel takes every process, mount and link of the node with it. It runs in the node's folder.
set -euo pipefail
[[ $$ == 1 ]] || { echo "this must be process 1 of its own namespaces" >&2; exit 1; }
address=$1 cni_plugins=$2

hostname node
for folder in /run /var/lib /var/log; do
  mount -t tmpfs tmpfs "$folder"
  mount --make-shared "$folder"
done

# A fresh /sys whose cgroup mounts begin at our own cgroup, so the kubelet sees nobody else's.
umount -R /sys
mount -t sysfs -o ro sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while IFS=: read -r _ controllers _; do
  name=${controllers#name=}
  folder=/sys/fs/cgroup/${name:-unified}
  mkdir "$folder"
  case $controllers in
    '') mount -t cgroup2 cgroup2 "$folder" ;;
    name=*) mount -t cgroup -o "none,$controllers" cgroup "$folder" ;;
    *) mount -t cgroup -o "$controllers" cgroup "$folder" ;;
  esac
done </proc/self/cgroup

# A kubelet writes these machine-wide sysctls unless they already read as it likes. It gets private
# copies, the real ones are read-only here, and protectKernelDefaults has it fail rather than write.
for folder in vm kernel fs; do mount --bind -o ro "/proc/sys/$folder" "/proc/sys/$folder"; done
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=$(mktemp -p /run)
  echo "${setting#*=}" >"$copy"
  mount --bind "$copy" "/proc/sys/${setting%=*}"
done
# Its OOM watcher would read the machine's kernel log.
mount --bind /dev/null /dev/kmsg

# There is no link to the machine's network. Both sysctls belong to this namespace.
ip link set lo up
ip link add cni0 type bridge
ip link set cni0 address 02:00:0a:58:00:01 up
ip addr add "$address/16" dev cni0
ip route add 10.96.0.0/16 dev cni0
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables

mkdir /run/cni.d /run/cni.bin
ln -s "$cni_plugins"/* /run/cni.bin/
# Puts a pod's address into its namespace's set before the pod can send anything.
nft add table inet pods
cat >/run/cni.bin/note-namespace <<'END'
#!/bin/bash
set -euo pipefail
config=$(cat)
[[ $CNI_COMMAND == ADD ]] || exit 0
[[ $CNI_ARGS =~ K8S_POD_NAMESPACE=([^;]+) ]] && set=in-${BASH_REMATCH[1]}
[[ $config =~ \"address\":\"([0-9.]+) ]] && address=${BASH_REMATCH[1]}
nft "add set inet pods $set { type ipv4_addr; }; add element inet pods $set { $address }"
# The fields are in alphabetical order, so the result that is passed on stands before "type".
result=${config#*\"prevResult\":}
echo "${result%,\"type\":*}"
END
chmod +x /run/cni.bin/note-namespace
cat >/run/cni.d/10.conflist <<END
{"cniVersion": "1.0.0", "name": "node", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipMasq": false, "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.88.0.0/16"}]]}}, {"type": "note-namespace"}]}
END
cat >containerd.toml <<END
version = 2
imports = []
disabled_plugins = [
  "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "testbed.invalid/pause:1"
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/run/cni.bin"
    conf_dir = "/run/cni.d"
END
oom_score=$(</proc/self/oom_score_adj)
cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
protectKernelDefaults: true
oomScoreAdj: $oom_score
makeIPTablesUtilChains: false
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
resolvConf: ""
clusterDNS: [$address]
clusterDomain: cluster.local
volumePluginDir: /run/flex
address: $address
healthzPort: 0
authentication: {anonymous: {enabled: false}, x509: {clientCAFile: "$PWD/ca.crt"}}
authorization: {mode: AlwaysAllow}
END

containerd --config containerd.toml &
touch network-is-up
until [[ -e kubeconfig ]]; do sleep 0.1; done
kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip "$address" &
# With any other conntrack limit it writes the machine-wide nf_conntrack_max and hashsize.
kube-proxy --kubeconfig kubeconfig --proxy-mode nftables --cluster-cidr 10.88.0.0/16 \
  --conntrack-max-per-core 0 --oom-score-adj "$oom_score" \
  --healthz-bind-address 127.0.0.1:10256 --metrics-bind-address 127.0.0.1:10249 &
wait
