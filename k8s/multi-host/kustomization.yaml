# One training on several GPU hosts. Apply an overlay first, for the service account.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - trainer.yaml
configMapGenerator:
  - name: shardline-trainer
    literals:
      - DATA=gs://my-bucket/data
      - ROOT=gs://my-bucket/root
      - NAME=model
      - RUN_ID=multi-host
    files:
      - settings.yaml
images:
  - name: shardline
    newName: registry.example.com/shardline
