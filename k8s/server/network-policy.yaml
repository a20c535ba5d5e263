# The server has no authentication, so only chosen pods may connect. The kubelet's probes always pass.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: shardline-serving
  labels:
    app.kubernetes.io/part-of: shardline
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: shardline-serving
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {} # every pod of this namespace
        - namespaceSelector: # such as those of your clients, your ingress controller and Prometheus
            matchLabels:
              shardline-client: "true"
      ports:
        - port: http
