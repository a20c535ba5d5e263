# What every cluster needs. Apply one of the overlays beside this folder, not this one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
labels:
  - pairs:
      app.kubernetes.io/part-of: shardline
resources:
  - accounts.yaml
  - serving.yaml
  - volume.yaml
configMapGenerator:
  - name: shardline
    literals:
      - ROOT=/mnt/shardline/root
      - NAME=model
