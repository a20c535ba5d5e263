# Serves the highest version in ROOT/serving/NAME, and takes up a new one without a restart.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shardline-serving
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: shardline-serving
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shardline-serving
    spec:
      serviceAccountName: shardline-serving
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: tensorflow/serving:2.20.0
          command: [tensorflow_model_server]
          args:
            - --port=8500
            - --rest_api_port=8501
            - --model_name=$(NAME)
            - --model_base_path=$(ROOT)/serving/$(NAME)
            - --file_system_poll_wait_seconds=30
          envFrom:
            - configMapRef:
                name: shardline
          ports:
            - name: grpc
              containerPort: 8500
            - name: http
              containerPort: 8501
          readinessProbe: # the ports open once a model is loaded
            tcpSocket:
              port: http
          resources:
            requests:
              cpu: "1"
              memory: 2Gi
            limits:
              memory: 4Gi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: shardline
              mountPath: /mnt/shardline
              readOnly: true
      volumes:
        - name: shardline
          persistentVolumeClaim:
            claimName: shardline
---
apiVersion: v1
kind: Service
metadata:
  name: shardline-serving
spec:
  selector:
    app.kubernetes.io/name: shardline-serving
  ports:
    - name: grpc
      port: 8500
    - name: http
      port: 8501
