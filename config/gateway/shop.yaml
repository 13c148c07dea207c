# A Gateway, and a route that sends 1% of its users to a new version. See docs/gateway-api.md.
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: public
spec:
  gatewayClassName: splitway
  listeners:
    - {name: http, protocol: HTTP, port: 80}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: shop
  annotations:
    # Without it, each request is drawn afresh.
    splitway.io/sticky: set-cookie
spec:
  parentRefs:
    - name: public
  hostnames: [shop.example.com]
  rules:
    - matches:
        - headers:
            - {name: x-beta, value: "yes"}
      backendRefs:
        - {name: shop-v2, port: 80}
    - backendRefs:
        - {name: shop-v1, port: 80, weight: 99}
        - {name: shop-v2, port: 80, weight: 1}
