apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  namespace: web
data:
  hotfix: disable-coupons
