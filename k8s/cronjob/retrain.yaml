# The whole pipeline in one pod.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: shardline-retrain
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  # A run that cannot start within the hour is left out.
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 86400
      # A new pod waits until the old one has saved its checkpoint and gone.
      podReplacementPolicy: Failed
      podFailurePolicy:
        rules:
          # Preemption does not use up an attempt, and the next pod resumes training.
          - action: Ignore
            onPodConditions:
              - type: DisruptionTarget
                status: "True"
          # Bad input, and a model that is not blessed, would be the same again.
          - action: FailJob
            onExitCodes:
              containerName: run
              operator: In
              values: [2, 3]
      template:
        spec:
          serviceAccountName: shardline
          automountServiceAccountToken: false
          restartPolicy: Never
          # `shardline run` gives the Trainer 60 seconds for its checkpoint, and then has to stop the rest.
          terminationGracePeriodSeconds: 90
          securityContext:
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: run
              image: shardline:0.2.0-cpu
              command: [shardline, run]
              args: [$(DATA), --root=$(ROOT), --name=$(NAME), --config=/etc/shardline/settings.yaml]
              envFrom:
                - configMapRef:
                    name: shardline-retrain
                - secretRef: # for a root at s3://: the AWS_* variables
                    name: shardline-s3
                    optional: true
              resources:
                requests:
                  cpu: "6"
                limits:
                  memory: 16G
              securityContext:
                allowPrivilegeEscalation: false
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - name: settings
                  mountPath: /etc/shardline
                - name: shardline
                  mountPath: /mnt/shardline
          volumes:
            - name: settings
              configMap:
                name: shardline-retrain
            - name: shardline
              persistentVolumeClaim:
                claimName: shardline
