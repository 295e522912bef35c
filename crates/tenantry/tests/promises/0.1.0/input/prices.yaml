# High, so that the seconds in the ledger cost something.
currency: EUR
provider: Example Cloud
rounding: {decimals: 4, mode: half-even}
resources: {cpu: 240, memory: 30, nvidia.com/gpu: 1100, s3-storage-bytes: 2, s3-physical-storage-bytes: 0}
storageClasses: {replicated: 1.5}
addressPools: {"*": 50}
