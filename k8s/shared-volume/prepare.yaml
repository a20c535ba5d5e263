# A new volume belongs to root, and KFP cannot set fsGroup. This hands it to the images' user, once.
apiVersion: batch/v1
kind: Job
metadata:
  name: shardline-prepare-volume
spec:
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      containers:
        - name: chown
          image: shardline:0.2.0-cpu
          command: [chown, "1000:1000", /mnt/shardline]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          volumeMounts:
            - name: shardline
              mountPath: /mnt/shardline
      volumes:
        - name: shardline
          persistentVolumeClaim:
            claimName: shardline
