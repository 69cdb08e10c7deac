apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: web
data:
  currency: EUR
  database: postgres://shop:${DB_PASSWORD}@db/shop
