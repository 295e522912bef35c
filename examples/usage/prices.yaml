# Each price is for one unit for one hour.
currency: EUR
provider: Example Cloud
rounding: {decimals: 2, mode: half-up}

resources:
  cpu: 0.024                    # a core
  memory: 0.003                 # a GiB
  nvidia.com/gpu: 1.10
  s3-storage-bytes: 0.00002
  s3-physical-storage-bytes: 0  # replicas are included in the price above
storageClasses:
  replicated: 0.00015
  local: 0.00006
addressPools:
  "*": 0.005                    # any pool without a price of its own
