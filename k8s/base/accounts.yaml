# The stages never call Kubernetes. These rights are for KFP's driver and launcher, which run in the same pods.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shardline
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shardline
rules:
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kfp-launcher]
    verbs: [get]
  # The key to KFP's own artifact store, which takes the manifests, metrics and report.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mlpipeline-minio-artifact]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shardline
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: shardline
subjects:
  - kind: ServiceAccount
    name: shardline
---
# The server answers requests from outside, so it gets an account that can only read models.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shardline-serving
automountServiceAccountToken: false
