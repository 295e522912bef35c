fail-on: error
baseline: ../stored/baseline.json
engine: prometheus
lookback: 15m
exclude: [vendor/, '*.draft.yaml']
checks: {missing-label: advice, partial-absent: off}
