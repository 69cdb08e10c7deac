apiVersion: apps/v1
kind: Deployment
metadata:
  name: preflux
  namespace: preflux
spec:
  # One process at a time may hold the SQLite queue. components/postgres lifts that.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: preflux
  template:
    metadata:
      labels:
        app.kubernetes.io/name: preflux
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      serviceAccountName: preflux
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: preflux
          image: preflux
          args: [serve, --config, /etc/preflux/config.yaml]
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 1Gi, ephemeral-storage: 5Gi}
            # The service aims at two fifths of the memory limit, and leaves the rest to its two workers and Git.
            limits: {cpu: "2", memory: 5Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/preflux, readOnly: true}
            - {name: data, mountPath: /var/lib/preflux}
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Every key of the Secret becomes a file, so it can hold other clusters' kubeconfigs too.
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - secret: {name: preflux}
              - configMap: {name: preflux}
        - name: data
          persistentVolumeClaim: {claimName: preflux}
        - name: tmp
          emptyDir: {sizeLimit: 4Gi}
