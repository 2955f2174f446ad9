# It has no name.
apiVersion: v1
kind: ConfigMap
