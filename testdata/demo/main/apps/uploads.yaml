apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: uploads
  namespace: web
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
