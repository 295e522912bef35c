# Each price is for one unit for one hour; those of traffic are for a GiB or a request.
currency: EUR
provider: Example Cloud
rounding: {decimals: 2, mode: half-up}

resources:
  cpu: 0.024                    # a core
  memory: 0.003                 # a GiB
  nvidia.com/gpu: 1.10
  s3-storage-bytes: 0.00002
  s3-physical-storage-bytes: 0  # replicas are included in the price above
  s3-received-bytes: 0
  s3-sent-bytes: 0.01
  s3-requests: 0.0000004
  backup-storage-bytes: 0.00001
storageClasses:
  replicated: 0.00015
  local: 0.00006
addressPools:
  "*": 0.005                    # any pool without a price of its own
