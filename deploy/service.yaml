apiVersion: v1
kind: Service
metadata:
  name: preflux
  namespace: preflux
  labels:
    app.kubernetes.io/name: preflux
spec:
  selector:
    app.kubernetes.io/name: preflux
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: metrics, port: 9090, targetPort: metrics}
