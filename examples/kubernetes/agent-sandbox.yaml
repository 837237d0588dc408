# NOT RUN: no test has agent-sandbox's controller. The fields follow its extensions API, v1beta1.
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxTemplate
metadata:
  name: python
spec:
  podTemplate:
    metadata:
      annotations:
        # It reaches the runtime only if the node's config lets runsc-c.* annotations through.
        runsc-c.policy.narrow: '{"egress": {"allow": ["api.example.com:443"]}}'
    spec:
      runtimeClassName: runsc-c
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
      containers:
        - name: agent
          image: python:3-slim # replace it with the image that serves your agent
          command: [python3, -m, http.server, "8888"]
          workingDir: /workspace
          ports: [{containerPort: 8888}]
          readinessProbe: {tcpSocket: {port: 8888}, periodSeconds: 1}
          resources:
            limits: {cpu: "1", memory: 1Gi}
          volumeMounts: [{name: workspace, mountPath: /workspace}]
      volumes:
        - name: workspace
          emptyDir: {}
---
apiVersion: extensions.agents.x-k8s.io/v1beta1
kind: SandboxWarmPool
metadata:
  name: python
spec:
  replicas: 4
  sandboxTemplateRef:
    name: python
