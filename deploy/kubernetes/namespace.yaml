apiVersion: v1
kind: Namespace
metadata:
  name: rlmd
  labels:
    pod-security.kubernetes.io/enforce: restricted
