# Programs that the demo, the tests and the benchmarks run. `cargo xtask` installs them into .tools/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - etcd=3.4.16
  - kubernetes-client=1.34.3
  - kubernetes-server=1.34.3
  - prometheus=2.34.0
  - seaweedfs=4.18
