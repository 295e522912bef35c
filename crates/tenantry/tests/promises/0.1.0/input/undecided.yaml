# A policy that is not evaluated, so that the verdict is `depends`.
apiVersion: crd.antrea.io/v1beta1
kind: ClusterNetworkPolicy
metadata: {name: other}
spec: {priority: 1, appliedTo: [{podSelector: {}}], egress: [{action: Drop}]}
