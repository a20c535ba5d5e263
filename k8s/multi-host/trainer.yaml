# Gives each pod the address shardline-trainer-INDEX.shardline-trainer.
apiVersion: v1
kind: Service
metadata:
  name: shardline-trainer
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: shardline-trainer
  ports:
    - name: collectives
      port: 2222
---
apiVersion: batch/v1
kind: Job
metadata:
  name: shardline-trainer
spec:
  completionMode: Indexed
  # One for each address in SHARDLINE_WORKERS.
  completions: 2
  parallelism: 2
  # The hosts work in step, so one cannot rejoin alone.
  backoffLimit: 0
  activeDeadlineSeconds: 86400
  template:
    spec:
      subdomain: shardline-trainer
      serviceAccountName: shardline
      automountServiceAccountToken: false
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: trainer
          image: shardline:0.2.0-gpu
          command: [shardline, stage, trainer]
          args: [$(DATA), --root=$(ROOT), --name=$(NAME), --run-id=$(RUN_ID), --config=/etc/shardline/settings.yaml]
          envFrom:
            - configMapRef:
                name: shardline-trainer
            - secretRef: # for a root at s3://: the AWS_* variables
                name: shardline-s3
                optional: true
          env:
            - name: SHARDLINE_WORKERS
              value: shardline-trainer-0.shardline-trainer:2222,shardline-trainer-1.shardline-trainer:2222
          ports:
            - name: collectives
              containerPort: 2222
          resources:
            requests:
              cpu: "6"
            limits:
              memory: 16G
              nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: settings
              mountPath: /etc/shardline
      volumes:
        - name: settings
          configMap:
            name: shardline-trainer
