# A ceiling on the TPU chips in use at once, and so on the bill: two v5e 2x2 hosts.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: shardline-tpu
spec:
  hard:
    requests.google.com/tpu: "8"
