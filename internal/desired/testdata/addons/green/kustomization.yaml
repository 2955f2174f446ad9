namePrefix: green-
resources: [../.base]
