# ../cronjob with the data and the root in a bucket. Apply ../gke first, for the service account.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../cronjob
configMapGenerator:
  - name: shardline-retrain
    behavior: merge
    literals:
      - DATA=gs://my-bucket/data
      - ROOT=gs://my-bucket/root
      - NAME=model
patches:
  - patch: |
      apiVersion: batch/v1
      kind: CronJob
      metadata:
        name: shardline-retrain
      spec:
        jobTemplate:
          spec:
            template:
              spec:
                # Only nodes with Workload Identity can hand the pod its credentials.
                nodeSelector:
                  iam.gke.io/gke-metadata-server-enabled: "true"
                containers:
                  - name: run
                    volumeMounts:
                      - mountPath: /mnt/shardline
                        $patch: delete
                volumes:
                  - name: shardline
                    $patch: delete
