apiVersion: v1
kind: Secret
metadata:
  name: db
  namespace: web
stringData:
  password: ${DB_PASSWORD}
