# The queue and the repository mirrors. It needs a default StorageClass.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: preflux
  namespace: preflux
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 5Gi
