# A plain file.
apiVersion: v1
kind: ConfigMap
metadata:
  name: proxy
