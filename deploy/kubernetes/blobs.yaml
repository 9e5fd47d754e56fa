apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: blobs
spec:
  # Add a storageClassName if the default class cannot be shared between nodes.
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
