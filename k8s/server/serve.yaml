apiVersion: apps/v1
kind: Deployment
metadata:
  name: shardline-serving
spec:
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
    spec:
      # The pause below, and 20 seconds for the requests in progress.
      terminationGracePeriodSeconds: 40
      containers:
        - name: server
          image: shardline:0.2.0-cpu
          command: [shardline, serve]
          args: [$(ROOT)/serving/$(NAME), --host=0.0.0.0, --port=8501]
          envFrom:
            - configMapRef:
                name: shardline
            - secretRef: # for a root at s3://: the AWS_* variables
                name: shardline-s3
                optional: true
          ports:
            - containerPort: 8500
              $patch: delete
          startupProbe: # the port opens once a model is loaded
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            $patch: replace
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            preStop: # the Service sends requests for a moment after the pod is told to stop
              exec:
                command: [sleep, "5"]
---
apiVersion: v1
kind: Service
metadata:
  name: shardline-serving
spec:
  ports:
    - port: 8500
      $patch: delete
