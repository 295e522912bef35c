ledger: {volume: {enabled: true, existingClaim: kept-claim}}
