# A cluster with no bucket: data and root lie on one volume. Run with --set cluster.volume=shardline.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../base
  - prepare.yaml
configMapGenerator:
  - name: shardline
    behavior: merge
    literals:
      - ROOT=/mnt/shardline/root
      - NAME=model
images:
  - name: shardline
    newName: registry.example.com/shardline
