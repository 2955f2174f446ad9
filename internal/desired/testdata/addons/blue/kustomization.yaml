namePrefix: blue-
resources: [../.base]
