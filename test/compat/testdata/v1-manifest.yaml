apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: proxy
