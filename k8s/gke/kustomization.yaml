# GKE with the root in a bucket. Workload Identity grants bucket roles straight to the base's two service
# accounts, so they need no annotation and no key: see docs/cluster.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../base
  - quota.yaml
configMapGenerator:
  - name: shardline
    behavior: merge
    literals:
      - ROOT=gs://my-bucket/root
      - NAME=model
patches:
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: shardline
  - target:
      kind: Deployment
      name: shardline-serving
    patch: |
      - op: remove
        path: /spec/template/spec/volumes
      - op: remove
        path: /spec/template/spec/containers/0/volumeMounts
      # Only nodes with Workload Identity can hand the server its credentials.
      - op: add
        path: /spec/template/spec/nodeSelector
        value:
          iam.gke.io/gke-metadata-server-enabled: "true"
