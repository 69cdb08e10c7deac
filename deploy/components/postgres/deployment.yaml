apiVersion: apps/v1
kind: Deployment
metadata:
  name: preflux
  namespace: preflux
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: preflux
      containers:
        - name: preflux
          env:
            - name: PREFLUX_DATABASE
              valueFrom:
                secretKeyRef: {name: preflux, key: database}
      volumes:
        # Only the mirrors are left, and each replica fetches its own.
        - name: data
          persistentVolumeClaim: null
          emptyDir: {sizeLimit: 5Gi}
