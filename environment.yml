# Programs that the demo, the tests and the benchmarks run. `cargo xtask` installs them into .tools/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - actionlint=1.7.12
  - buildah=1.43.0
  - cargo-deny=0.19.0
  - etcd=3.4.16
  - kubernetes-client=1.34.3
  - kubernetes-helm=4.2.0
  - kubernetes-server=1.34.3
  - minio-server=2025.01.20.14.49.07
  - mongo-tools=100.13.0
  - mongodb=8.3.7
  - netavark=1.17.2
  - postgresql=18.6
  - prometheus=2.34.0
  - rclone=1.73.3
  - seaweedfs=4.18
  - shellcheck=0.11.0
  - zstd=1.5.7
