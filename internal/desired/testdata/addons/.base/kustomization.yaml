resources: [shared.yaml]
