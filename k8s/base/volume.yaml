apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: shardline
spec:
  accessModes: [ReadWriteMany] # stages and the server may be on different nodes
  resources:
    requests:
      storage: 100Gi
