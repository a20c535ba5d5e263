# Regular retraining without KFP, on the shared volume. Apply ../shared-volume first, for the account and the claim.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - retrain.yaml
configMapGenerator:
  - name: shardline-retrain
    literals:
      - DATA=/mnt/shardline/data
      - ROOT=/mnt/shardline/root
      - NAME=model
    files:
      - settings.yaml
images:
  - name: shardline
    newName: registry.example.com/shardline
