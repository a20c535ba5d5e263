# `shardline serve` in place of TensorFlow Serving. The Service keeps its name and its REST port, and has no gRPC.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../shared-volume # with the root in a bucket: ../gke
  - network-policy.yaml
patches:
  - path: serve.yaml
images:
  - name: shardline
    newName: registry.example.com/shardline
